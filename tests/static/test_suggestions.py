"""A violated limit names the nearest valid values."""

import pickle

import attrs
import pytest

from algorithms import MNK, AccessOrder, Portable, PortableBuilder, ThreadBlock, build
from concepts import FP16, ConstraintError, GemmSignature
from reflect import LimitConstraintError
from tests.typed.samples import FORWARD, V3, changed


def catch_error(signature, algorithm, builder=build):
    with pytest.raises(LimitConstraintError) as caught:
        builder(signature, algorithm)
    return caught.value


def get_suggestions(*arguments):
    return {each.path: each.values for each in catch_error(*arguments).suggestions}


def is_valid(algorithm):
    try:
        return bool(build(FORWARD, algorithm))
    except ConstraintError:
        return False


def test_the_message_ends_with_the_suggestions_and_survives_pickling():
    error = catch_error(FORWARD, Portable(63, 64, 16, 4, 4))
    assert str(pickle.loads(pickle.dumps(error))).splitlines() == [
        "Portable cannot be built, because of its limits:",
        "  m_per_item: 4 does not divide m_per_block = 63",
        "Nearest valid values (change one): m_per_block = 60 or 64; m_per_item = 3 or 7",
    ]


@pytest.mark.parametrize(
    "algorithm",
    [Portable(50, 64, 16, 24, 4), Portable(64, 64, 16, 4, -3), Portable(64, 64, 7, 4, 4, 5)],
)
def test_the_values_are_those_of_an_exhaustive_search(algorithm):
    expected = {}
    for name, value in attrs.asdict(algorithm).items():
        valid = [n for n in range(100) if is_valid(attrs.evolve(algorithm, **{name: n}))]
        nearest = [n for n in valid if n < value][-1:] + [n for n in valid if n > value][:1]
        expected |= {name: tuple(nearest)} if nearest else {}
    assert get_suggestions(FORWARD, algorithm) == expected != {}


def test_nested_members_and_tuple_items():
    block = V3.with_thread_block(ThreadBlock(128, MNK(128, 128, 32)))
    assert get_suggestions(FORWARD, block) == {"thread_block.block_size": (256,)}
    order = changed(V3, "transfer.a.src_access_order", AccessOrder((1, 0, 0)))
    assert get_suggestions(FORWARD, order) == {
        "transfer.a.src_access_order.order[1]": (2,),
        "transfer.a.src_access_order.order[2]": (2,),
    }


def test_a_distant_value_is_found_in_the_objection(monkeypatch):
    def find_objections(traits):
        return [] if traits.k_per_block == 3000 else ["k_per_block: expected 3000"]

    monkeypatch.setattr(PortableBuilder, "limits", find_objections)
    assert get_suggestions(FORWARD, Portable(64, 64, 17, 4, 4)) == {"k_per_block": (3000,)}


def test_nothing_is_suggested_if_one_change_does_not_suffice():
    assert "Nearest" not in str(catch_error(FORWARD, Portable(63, 63, 16, 4, 4)))
    assert get_suggestions(GemmSignature(FP16), V3, build(FORWARD, V3).Instance.family.build) == {}


def test_an_error_that_is_only_caught_evaluates_the_limits_once(monkeypatch):
    calls = []
    monkeypatch.setattr(PortableBuilder, "limits", lambda traits: calls.append(traits) or ["no"])
    assert catch_error(FORWARD, Portable(61, 64, 16, 4, 4)).objections == ("no",)
    assert len(calls) == 1
