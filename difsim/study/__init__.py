"""Study files: reading them, checking them, and crossing their factors."""

from difsim.study.bundled import bundled_studies, template
from difsim.study.factors import Levels
from difsim.study.published import Published
from difsim.study.study import Study

__all__ = ["Levels", "Published", "Study", "bundled_studies", "template"]
