"""What holds for every structure."""

import pickle

import pytest
from cases import CASES, Task

import latentia as lt
from latentia.models.registry import STRUCTURES


@pytest.mark.parametrize("name", STRUCTURES)
def test_the_command_and_the_estimator_have_the_same_defaults(name):
    options, defaults = dict(STRUCTURES[name].options), getattr(lt, name)().get_params()
    del options["n_components"]  # the command chooses it
    assert options == {option: defaults[option] for option in options}


@pytest.mark.parametrize("name", CASES)
def test_a_fit_of_any_family_can_be_pickled(name):
    model = (task := Task(name, n=200)).fit(n_init=1)
    assert pickle.loads(pickle.dumps(model)).score(*task.data) == model.score(*task.data)
