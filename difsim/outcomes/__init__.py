"""From cells to numbers: outcomes, their Monte Carlo errors, and analyses of them."""

from difsim.outcomes.definitions import OUTCOMES, Outcome, choose
from difsim.outcomes.flags import reflag
from difsim.outcomes.reduce import count_cells, outcomes

__all__ = ["OUTCOMES", "Outcome", "choose", "count_cells", "outcomes", "reflag"]
