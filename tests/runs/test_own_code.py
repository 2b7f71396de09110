"""Stores of studies that call the user's own functions."""

import threading

import numpy as np
import pytest
from harness import METHODS, assert_same, contents

import difsim
from difsim import DifsimError
from difsim.store import errors_of, study_of


def method_with(n_anchors):
    def leading(data):
        return list(range(12 // n_anchors))

    return {"methods": [METHODS[0], "leading"], "functions": {"methods": [leading]}}


def generator_with(chance):
    def coins(rng, condition):
        reference, focal = rng.binomial(1, chance, (2, condition.n_focal, condition.n_items))
        return reference, focal, np.zeros(condition.n_items)

    return {"data": {"generator": "coins", "dif_percent": 0}, "functions": {"generators": [coins]}}


def test_a_method_may_be_edited_only_until_it_has_a_result(run, study, out, tmp_path):
    assert list(errors_of(run(study.replace(**method_with(0)), out))) == ["leading"]
    mended = study.replace(**method_with(4))
    assert not errors_of(run(mended, out))
    run(mended, tmp_path / "fresh")
    assert_same(out, tmp_path / "fresh")
    before = contents(out)
    with pytest.raises(DifsimError, match="'leading' had other code"):
        run(study.replace(**method_with(3)), out)
    with pytest.raises(DifsimError, match="holds no code"):
        run(study_of(difsim.open(out)).replace(replications=13), out)
    assert contents(out) == before
    assert not any(b"n_anchors" in content for content in before.values())


def test_a_generator_is_mended_and_then_left_out(run, study, out, tmp_path):
    with pytest.raises(DifsimError, match=r"^The generator coins"):
        run(study.replace(**generator_with(2)), out)
    run(study.replace(**generator_with(0.5)), out)
    with pytest.raises(DifsimError, match="'coins' had other code"):
        run(study.replace(**generator_with(0.6)), out)
    run(study, tmp_path / "irt")
    difsim.merge([out, tmp_path / "irt"], tmp_path / "both")
    ds = run(study.replace(replications=13), tmp_path / "both")
    assert ds.generator.values.tolist() == ["coins", "irt", "irt"]
    assert (ds.status[:, 12, 0] > 0).values.tolist() == [False, True, True]


def test_a_function_that_cannot_travel_or_that_exits_is_named(run, study, out, tmp_path):
    lock = threading.Lock()

    def locked(data):
        with lock:
            return [0]

    def leaving(data):
        raise SystemExit(3)

    with pytest.raises(DifsimError, match=r"cannot be sent to the workers.*lock"):
        run(study.replace(methods=["locked"], functions={"methods": [locked]}), out)
    with pytest.raises(DifsimError, match=r"SystemExit\(3\)"):
        run(study.replace(methods=["leaving"], functions={"methods": [leaving]}), tmp_path / "b")
