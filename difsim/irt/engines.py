"""Choosing the code that fits an analysis's model."""

from dataclasses import replace

import numpy as np

from difsim.design import ORDERED_MODELS, Analysis
from difsim.errors import DifsimError
from difsim.irt.calibration import NestedFits
from difsim.irt.cml import ConditionalCalibration
from difsim.irt.concurrent import ConcurrentCalibration
from difsim.irt.fits import Fit
from difsim.irt.items import item_model
from difsim.irt.nested import ConcurrentNestedFits
from difsim.irt.rasch import RaschCalibration
from difsim.irt.rasch_contrasts import DifficultyCalibration
from difsim.irt.rasch_nested import RaschNestedFits
from difsim.irt.scales import Scales
from difsim.responses import Responses

Engine = DifficultyCalibration | ConcurrentCalibration


def calibrate(responses: Responses, analysis: Analysis, *, complete: bool) -> Engine:
    """Fit with equal anchors. ``complete`` promises that no response is missing."""
    if responses.top <= 1 and analysis.model in ORDERED_MODELS:
        analysis = analysis.using(model=ORDERED_MODELS[analysis.model])
    elif analysis.model not in ORDERED_MODELS and responses.top > 1:
        raise DifsimError(
            f"the {analysis.model} model is for scores of 0 and 1, and these reach "
            f"{responses.top}; choose grm, pcm or gpcm"
        )
    if analysis.estimator == "cml":
        return ConditionalCalibration(responses, complete=complete)
    if complete and analysis.model == "rasch" and analysis.information == "observed":
        return RaschCalibration(responses)
    return ConcurrentCalibration(responses, analysis)


def nested_fits(engine: Engine, analysis: Analysis) -> NestedFits:
    if isinstance(engine, DifficultyCalibration):
        return RaschNestedFits(engine)
    return ConcurrentNestedFits(engine, analysis)


def separate_scales(engine: Engine, analysis: Analysis) -> Scales:
    """Every dataset's separate fits, in the form that linking takes."""
    model = item_model(analysis)
    scales = Scales.of(engine.separate(np.arange(len(engine.testable))), model.unit_slopes)
    n_shared = model.parameters(np.ones(1, int))[0, model.shared].size
    shared = np.zeros((*scales.items.shape[:-1], n_shared))
    if isinstance(engine, ConcurrentCalibration):
        for values, dataset in zip(shared, engine.datasets, strict=True):
            if isinstance(fit := dataset.separate, Fit):
                values[:, fit.kept] = fit.items[..., model.shared]
    return replace(scales, shared=shared)
