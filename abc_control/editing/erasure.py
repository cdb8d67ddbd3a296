"""Keep what an encoder stores from giving back the episodes that were dropped.

A mean over all rows, beside the rows that remain, gives the dropped ones' mean exactly. So every
such statistic is taken from the remaining rows. Where that would move the networks' inputs far, it
is moved back in coarse steps. The networks' own weights have still seen the rows, until a refit.
"""

from dataclasses import replace

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.encoder.model import Encoder
from abc_control.encoder.practice import atoms_of
from abc_control.encoder.scaler import Scaler
from abc_control.solvers.arrays import Floats

_STEP = 0.25  # standard deviations, or of a scale's logarithm
_BITS = 6
_REGRESSIONS = "transition", "axes", "advantage_scale", "departure_scale"


def scrubbed(encoder: Encoder, data: Dataset) -> Encoder:
    """The encoder for a corpus that has lost episodes and is now ``data``."""
    old, new = encoder.scaler, Scaler.fit(data, encoder.scaler.flags, encoder.scaler.gaps)
    varies, discrete = new.high > new.low, data.schema.action.discrete
    scale = np.where(varies, _scale_near(old.scale, new.scale), new.scale)
    action_scale = _scale_near(old.action_scale, new.action_scale)
    innovation_scale = _scale_near(old.innovation_scale, new.innovation_scale)
    scaler = replace(
        new,
        mean=np.where(varies, _near(old.mean, new.mean, scale), new.mean),
        scale=scale,
        action_mean=_near(old.action_mean, new.action_mean, action_scale / (4 if discrete else 1)),
        action_scale=action_scale,
        transition=_near(old.transition, new.transition, innovation_scale),
        innovation_scale=innovation_scale,
    )
    weights = dict(encoder.weights)
    heads = ("heads.weight", "heads.bias") if encoder.fixed else ()
    for name in weights.keys() & {*_REGRESSIONS, *heads}:
        fraction, exponent = np.frexp(weights[name])
        weights[name] = np.ldexp(np.round(fraction * 2**_BITS) / 2**_BITS, exponent)
    weights["centre"] = np.zeros_like(weights["centre"])  # it moves every belief alike
    if "bounds" in weights:
        weights["bounds"] = np.array(data.action_range)
        weights["atoms"] = atoms_of(data.actions[data.acted])
    if encoder.last_step:
        longest = np.diff(data.starts)[data.terminal].max(initial=2) - 1.0
        weights["last_step"] = np.rint(_scale_near(weights["last_step"], np.array([longest])))
    return replace(encoder, scaler=scaler, weights=weights)


def _near(old: Floats, new: Floats, unit: Floats | float) -> Floats:
    return new + np.round((old - new) / (_STEP * unit)) * _STEP * unit


def _scale_near(old: Floats, new: Floats) -> Floats:
    return new * np.exp(_near(np.log(old / new), np.zeros_like(new), 1.0))
