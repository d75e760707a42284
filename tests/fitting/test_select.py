"""Choosing the number of components and the structure."""

import numpy as np
import pytest
from cases import Task
from matplotlib import pyplot
from sklearn.datasets import load_iris
from support import groups, mostly_zeros, three_groups

import latentia as lt
from latentia.data.inputs import gather
from latentia.engine.settings import Settings
from latentia.fitting.fit import fit_spec
from latentia.models.structure import Start

X = three_groups()[0]


def test_iris_gives_mclusts_choice():
    """mclust 6.0.0 chooses VEV with 2 components, at a BIC of 561.73."""
    found = lt.select(lt.GaussianMixture(), load_iris().data, covariance_type="all")
    assert found.table.row(0)[:2] == (2, "VEV")
    assert found.best_.bic(load_iris().data) == pytest.approx(561.73, abs=0.01)
    assert len(found.table) == 126
    assert "VEV" in repr(found)
    figure = found.plot()
    assert "K = 2, VEV" in figure.axes[0].get_title()
    pyplot.close(figure)


@pytest.mark.parametrize("criterion", ["bic", "icl", "aic", "held_out"])
def test_each_criterion_is_its_definition(criterion):
    found = lt.select(lt.GaussianMixture(), X, n_components=[2, 3], criterion=criterion)
    best, value = found.best_, found.table[criterion][0]
    assert best.n_components == 3
    if criterion == "held_out":  # it estimates what AIC does
        assert value == pytest.approx(best.aic(X), abs=15)
        assert value > -2 * best.log_likelihood_ + 17
    else:
        doubt = -2 * np.log(best.predict_proba(X).max(axis=1)).sum()
        expected = {"bic": best.bic(X), "aic": best.aic(X), "icl": best.bic(X) + doubt}
        assert value == pytest.approx(expected[criterion])


@pytest.mark.parametrize("name", ["mixed", "poisson", "categorical", "gaussian regression"])
def test_any_model_with_any_features(name):
    task = Task(name, ["missing", "covariates", "labels"], n=800)
    found = lt.select(task.estimator(), *task.data, n_components=range(2, 5), **task.sides)
    assert found.best_.n_components == 2
    assert found.best_.log_likelihood_ == pytest.approx(task.fit().log_likelihood_, abs=2e-3)


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("gap", "deviation"), [(10, 2.0), (4, 0.25)])
def test_spikes_on_rounded_values_never_win(gap, deviation, seed):
    x = groups([600, 400], [0, gap], deviation, seed)[0].round()
    assert lt.select(lt.GaussianMixture(), x, n_components=range(1, 7)).best_.n_components == 2


def test_threads_change_nothing_and_any_candidate_can_be_finished():
    x = groups([5000, 4000, 2000], [[0, 0], [5, 0], [0, 5]])[0]
    settings = {"n_components": range(2, 6), "covariance_type": ["VVV", "EII", "VEI"]}
    one, many = (lt.select(lt.GaussianMixture(n_jobs=n), x, **settings) for n in (1, 3))
    assert one.table.equals(many.table)
    last = one.table.filter(n_components=5).row(-1, named=True)
    model = one.model(last["n_components"], last["covariance_type"])
    assert not last["searched"]
    assert model.converged_
    assert model.log_likelihood_ > last["log_likelihood"] - 0.01


def test_the_edge_of_the_range_and_impossible_candidates_are_reported():
    with pytest.warns(lt.FitWarning, match="largest that was tried"):
        lt.select(lt.GaussianMixture(), X, n_components=[1, 2, 3])
    with pytest.warns(lt.FitWarning, match="1 candidate could not be fitted"):
        lt.select(lt.GaussianMixture(), X, n_components=[3, 600])
    with pytest.raises(lt.InputError, match="past the limit"):
        lt.select(lt.GaussianMixture(), X, n_components=range(1, 10**12))


def test_ties_that_decide_the_choice_are_named_and_the_table_and_plot_agree():
    with pytest.warns(lt.FitWarning, match="tied values in column 'spent'. Try a tied cov"):
        found = lt.select(lt.GaussianMixture(), mostly_zeros(), n_components=range(1, 5))
    assert found.best_.n_components == 1
    assert found.table["bic"][1] < found.table["bic"][0]
    penalised = np.add(found.table["bic"], found.table["charge"])
    top, *lines = (summary := found.__repr__()).tables[0]
    behind = [float(line[top.index("behind")].replace(",", "")) for line in lines]
    by_size = np.argsort(found.table["n_components"].to_numpy())
    assert behind == pytest.approx(penalised[by_size] - penalised[0], abs=0.01)
    assert "Degenerate: a component has collapsed" in summary
    figure = found.plot()
    *drawn, chosen = (line.get_ydata() for line in figure.axes[0].lines)
    assert np.nanmin(np.concatenate(drawn)) == chosen[0] == penalised[0]
    pyplot.close(figure)


def test_rough_candidates_are_marked():
    found = lt.select(lt.GaussianMixture(), X, n_components=range(1, 7))
    marks = [line[-1] for line in found.__repr__().tables[0][1:]]
    searched = dict(zip(found.table["n_components"], found.table["searched"], strict=True))
    assert ["rough" not in mark for mark in marks] == [searched[k] for k in range(1, 7)]
    assert "Rough: it had only a quick search" in repr(found)
    assert "ough" not in repr(lt.select(lt.GaussianMixture(), X, n_components=[2, 3]))


def test_the_default_range_goes_on_while_the_largest_win_and_up_to_a_limit(monkeypatch):
    x = groups([60] * 12, [[10 * i, 10 * j] for i in range(4) for j in range(3)])[0]
    found = lt.select(lt.GaussianMixture(), x)
    assert (found.best_.n_components, len(found.table)) == (12, 15)
    assert len(lt.select(lt.GaussianMixture(), X).table) == 9
    with pytest.warns(lt.FitWarning, match="9, is the largest"):
        lt.select(lt.GaussianMixture(), x, n_components=range(1, 10))
    monkeypatch.setattr("latentia.fitting.sizes.LARGEST_DEFAULT", 11)
    with pytest.warns(lt.FitWarning, match="11, is the largest"):
        lt.select(lt.GaussianMixture(), x)


def test_the_default_range_ends_at_the_factors_that_the_columns_identify():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 6)) + rng.normal(size=(2000, 6))
    assert sorted(lt.select(lt.FactorAnalysis(), x).table["n_components"]) == [1, 2, 3]


def test_larger_sizes_are_searched_where_the_glances_prove_short():
    x = groups([60] * 12, [[10 * i, 0] for i in range(12)])[0]
    assert lt.select(lt.GaussianMixture(), x).best_.n_components == 12


def test_spikes_that_gain_only_what_rounding_offers_raise_no_doubt():
    x = groups([600, 400], [0, 5], 0.8, seed=1)[0].round()
    found = lt.select(lt.GaussianMixture(), x)
    assert found.table["bic"].min() < found.table["bic"][0]
    assert "Warning" not in repr(found)


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_a_frequency_table_gets_as_many_sizes_as_it_has_rows():
    found = lt.select(lt.Mixture(families="poisson"), [0, 20, 60, 150], sample_weight=[500] * 4)
    assert found.best_.n_components == 4


def test_a_fit_that_is_grown_starts_as_high_as_the_smaller_one():
    """On more rows than the search's first sample."""
    inputs = gather(np.random.default_rng(0).standard_t(9, size=(10_000, 3)))
    model = lt.GaussianMixture(4, covariance_type="diag")
    smaller = fit_spec(inputs, model._spec(), Settings(n_init=1))
    spec, start = model._spec().changed(n_components=5), Start(resume=smaller.structure)
    grown = fit_spec(inputs, spec, Settings(algorithm="em", max_iter=1), start)
    assert grown.result.log_likelihood > smaller.result.log_likelihood - 1e-6
