"""Tables for people to read. Importing this gives datasets their ``dif`` accessor."""

from difsim.present.accessor import DifAccessor
from difsim.present.comparison import compare
from difsim.present.completion import progress
from difsim.present.effects import anova
from difsim.present.report import Report
from difsim.present.stages import replay
from difsim.present.tables import summary, table

__all__ = ["DifAccessor", "Report", "anova", "compare", "progress", "replay", "summary", "table"]
