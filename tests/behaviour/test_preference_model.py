"""The eight properties of the HMPM, checked against formulas written out step by step, and recovery of parameters."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import rel_entr, softmax
from scipy.stats import chi2
from sklearn.linear_model import LogisticRegression

from tegva.behaviour import HMPM, ActionTree, CategoricalHMM, Log, TwoStage
from tegva.errors import InputError

TREE = ActionTree(["wait", ("scan", "a"), ("scan", "b"), ("fix", "a", "now"), ("fix", "a", "later"), ("fix", "b")])
SEEDS = range(4)


def known_model(random, regimes=3, features=2, stay=None, fallback=False, tree=TREE):
    model = HMPM(regimes, last_action=False, fallback=fallback)
    states = regimes + fallback
    model.tree_ = tree
    model.weights_ = random.normal(size=(regimes, features + 1, tree.width))
    model.gate_ = np.zeros((states, features + 1))
    if stay is None:
        model.start_, model.persistence_ = random.dirichlet(np.full(states, 5)), 2.0
        model.gate_[1:] = random.normal(scale=0.5, size=(states - 1, features + 1))
    else:
        model.start_, model.persistence_ = np.full(states, 1 / states), np.log(stay * (states - 1) / (1 - stay))
    return model


def fork_probabilities(model, regime, context, mask):
    """Each fork's softmax over its feasible children."""
    for fork in model.tree_.forks:
        feasible = (model.tree_.below[fork.children] & mask).any(axis=1)
        scores = np.append(1, context) @ model.weights_[regime][:, fork.columns] @ fork.descriptors.T
        yield fork, softmax(np.where(feasible, scores, -np.inf)) if feasible.any() else np.zeros(len(feasible))


def law(model, regime, context, mask):
    if regime == len(model.weights_):
        return mask / mask.sum()
    result = np.ones(len(mask))
    for fork, local in fork_probabilities(model, regime, context, mask):
        for child, probability in zip(fork.children, local, strict=True):
            result[model.tree_.below[child]] *= probability
    return result


def kernel(model, context):
    return softmax(model.persistence_ * np.eye(len(model.start_)) + model.gate_ @ np.append(1, context), axis=1)


def random_log(random, steps, coarse=False):
    mask = random.random((steps, len(TREE))) < 0.6
    actions = random.integers(len(TREE), size=steps)
    mask[np.arange(steps), actions] = True
    paths, evidence = [TREE.leaves[action] for action in actions], None
    if coarse:
        paths = [path[: random.integers(4)] for path in paths]
        evidence = np.where(random.random((steps, 1)) < 0.5, 1.0, random.random(mask.shape))
    return Log.from_actions(paths, tree=TREE, context=random.normal(size=(steps, 2)), mask=mask, evidence=evidence)


def step_likelihoods(model, log):
    seen = TREE.below[log.actions].astype(float)
    if log.evidence is not None:
        seen[log.actions == TREE.root] = log.evidence[log.actions == TREE.root]
    rows = zip(seen, log.context, log.mask, strict=True)
    return np.array([[row @ law(model, z, x, mask) for z in range(len(model.start_))] for row, x, mask in rows])


def path_probabilities(model, log):
    likelihoods, kernels = step_likelihoods(model, log), [kernel(model, context) for context in log.context]
    for path in product(range(len(model.start_)), repeat=len(log)):
        moves = [kernels[step][path[step - 1], path[step]] for step in range(1, len(log))]
        yield model.start_[path[0]] * np.prod(moves) * likelihoods[np.arange(len(log)), path].prod()


def draw(random, probabilities):
    return (probabilities.cumsum(axis=1) > random.random((len(probabilities), 1))).argmax(axis=1)


def sampled_log(model, random, episodes, steps):
    """With the true regimes. Contexts come from a short list, so that their laws can be tabulated."""
    contexts, regimes = random.normal(size=(12, 2)), range(len(model.start_))
    laws = np.array([[law(model, z, x, np.ones(len(TREE), bool)) for z in regimes] for x in contexts])
    kernels = np.array([kernel(model, x) for x in contexts])
    which = random.integers(len(contexts), size=(episodes, steps))
    path = [draw(random, np.tile(model.start_, (episodes, 1)))]
    for step in range(1, steps):
        path.append(draw(random, kernels[which[:, step], path[-1]]))
    which, path = which.ravel(), np.array(path).T.ravel()
    actions = [TREE.leaves[action] for action in draw(random, laws[which, path])]
    ids = np.repeat(np.arange(episodes), steps)
    return Log.from_actions(actions, ids, tree=TREE, context=contexts[which], regimes=path)


@pytest.mark.parametrize("seed", SEEDS)
def test_probabilities_sum_to_one_on_the_mask_and_a_prefix_has_the_mass_of_its_leaves(seed):
    random = np.random.default_rng(seed)
    model, log = known_model(random, fallback=bool(seed % 2)), replace(random_log(random, 40, True), evidence=None)
    probabilities = model.predict_proba(log)
    assert np.array_equal(probabilities > 0, log.mask)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert np.exp(model.score_samples(log)) == pytest.approx((probabilities * TREE.below[log.actions]).sum(axis=1))


@pytest.mark.parametrize(("seed", "coarse"), list(product(SEEDS, [False, True])))
def test_the_filter_equals_the_sum_over_all_regime_paths_and_so_beats_each(seed, coarse):
    random = np.random.default_rng(seed)
    model, log = known_model(random, fallback=bool(seed % 2)), random_log(random, 5, coarse)
    paths = np.array(list(path_probabilities(model, log)))
    assert model.score_samples(log).sum() == pytest.approx(np.log(paths.sum()))
    assert log.likelihood(model.predict_proba(log)).prod() == pytest.approx(paths.sum())
    assert (-model.score_samples(log).sum() <= -np.log(paths)).all()


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_expected_evidence_is_the_reach_weighted_divergence_of_the_forks_seen(depth):
    random = np.random.default_rng(depth)
    model, context, mask = known_model(random, 2, stay=0.9), random.normal(size=2), np.arange(6) != depth % 3
    truth = law(model, 0, context, mask)
    beliefs = [model.online().update(TREE.leaves[a][:depth], context, mask).belief for a in np.flatnonzero(mask)]
    evidence = truth[mask] @ [np.log(belief[0] / belief[1]) for belief in beliefs]
    forks = zip(fork_probabilities(model, 0, context, mask), fork_probabilities(model, 1, context, mask), strict=True)
    terms = [
        (truth @ TREE.below[fork.children].any(axis=0)) * rel_entr(own, rival).sum()
        for (fork, own), (_, rival) in forks
        if len(TREE.paths[fork.children[0]]) <= depth
    ]
    assert evidence == pytest.approx(sum(terms))


@pytest.mark.parametrize(("seed", "fallback"), list(product(SEEDS, [False, True])))
def test_the_loss_is_within_the_switching_bound_of_every_path(seed, fallback):
    random = np.random.default_rng(seed)
    regimes, steps, stay = 3, 6, 0.9
    model, log = known_model(random, regimes, stay=stay, fallback=fallback), random_log(random, steps)
    loss, action_losses = -model.score_samples(log).sum(), -np.log(step_likelihoods(model, log))
    for path in product(range(regimes), repeat=steps):
        switches = np.count_nonzero(np.diff(path))
        bound = action_losses[np.arange(steps), path].sum() + np.log(regimes) - (steps - 1 - switches) * np.log(stay)
        bound += switches * np.log((regimes - 1) / (1 - stay))
        assert loss <= bound + fallback * (np.log((regimes + 1) / regimes) + switches * np.log(regimes / (regimes - 1)))


def test_the_fallback_keeps_the_loss_near_uniform_where_the_regimes_are_badly_wrong():
    log = random_log(np.random.default_rng(0), 100)
    excess = {}
    for fallback in (False, True):
        model = known_model(np.random.default_rng(1), stay=0.99, fallback=fallback)
        model.weights_ *= 5
        excess[fallback] = -model.score_samples(log).sum() - np.log(log.mask.sum(axis=1)).sum()
    assert excess[True] <= np.log(4) - 99 * np.log(0.99) < 2.4 < excess[False]


def test_beliefs_have_a_floor_and_a_new_regime_overtakes_within_the_mean_delay():
    random, stay, everything = np.random.default_rng(0), 0.99, np.ones(len(TREE), bool)
    model = known_model(random, 2, features=0, stay=stay)
    old, new = (law(model, regime, [], everything) for regime in (0, 1))
    actions = np.hstack([random.choice(6, (300, 40), p=old), random.choice(6, (300, 200), p=new)])
    forecast = model.forecast(Log(TREE, actions.ravel(), np.repeat(np.arange(300), 240)))
    assert forecast.before.min() >= 1 - stay
    overtaken = forecast.after[:, 1].reshape(300, 240)[:, 40:] > 0.5
    assert overtaken.any(axis=1).all()
    bound = (np.log(1 / (1 - stay)) + np.abs(np.log(new / old)).max()) / rel_entr(new, old).sum()
    assert (overtaken.argmax(axis=1) + 1).mean() <= bound


def test_equal_regimes_give_no_evidence():
    random = np.random.default_rng(0)
    model = known_model(random)
    model.weights_[:] = model.weights_[0]
    forecast = model.forecast(random_log(random, 30, coarse=True))
    assert forecast.after == pytest.approx(forecast.before)


@pytest.mark.parametrize("settings", [{}, {"kernel": "homogeneous"}, {"kernel": "memoryless"}, {"stay": 1.0}])
def test_em_never_lowers_the_penalised_likelihood(settings):
    random = np.random.default_rng(0)
    log = random_log(random, 200, coarse=True)
    log = replace(log, episodes=np.arange(200) // 20, exploration=random.choice([0, 0.3], 200))
    history = HMPM(2, fallback=True, n_init=1, max_iter=12, tol=-np.inf, **settings).fit(log).history_
    assert len(history) == 13 and history[-1] > history[0] + 10
    assert np.diff(history).min() > -1e-8


def test_a_memoryless_kernel_forgets_earlier_actions():
    log = sampled_log(known_model(np.random.default_rng(0)), np.random.default_rng(1), 10, 20)
    model = HMPM(2, kernel="memoryless", last_action=False, max_iter=5).fit(log)
    assert model.predict_proba(log) == pytest.approx(model.predict_proba(replace(log, actions=log.actions[::-1])))


def test_a_supervised_fit_recovers_the_parameters():
    random = np.random.default_rng(0)
    truth = known_model(random, 2)
    fitted = HMPM(supervised=True, last_action=False).fit(sampled_log(truth, random, 1000, 60))
    assert fitted.persistence_ == pytest.approx(truth.persistence_, abs=0.05)
    assert fitted.gate_ == pytest.approx(truth.gate_, abs=0.06)
    assert fitted.start_ == pytest.approx(truth.start_, abs=0.04)
    assert fitted.weights_ == pytest.approx(truth.weights_, abs=0.15)


def test_one_regime_on_a_flat_tree_is_scikit_learns_logistic_regression():
    random = np.random.default_rng(0)
    context = random.normal(size=(300, 4)) * [1, 1, 10, 0.1]
    actions = draw(random, softmax(context @ random.normal(size=(4, 5)) / 3, axis=1))
    log, design = Log.from_actions(actions, context=context), np.column_stack([np.ones(300), context])
    peer = LogisticRegression(C=1 / 0.5, fit_intercept=False, solver="newton-cg", tol=1e-10).fit(design, actions)
    model = HMPM(1, last_action=False, ridge=0.5).fit(log)
    assert model.predict_proba(log) == pytest.approx(peer.predict_proba(design), abs=1e-3)


def test_baum_welch_recovers_the_parameters_without_labels_and_with_arguments_hidden():
    random = np.random.default_rng(2)
    truth = known_model(random, 2, stay=0.95)
    log = sampled_log(truth, random, 1000, 60)
    operations = np.array([TREE.node(leaf[:1]) for leaf in TREE.leaves])
    log = replace(log, actions=np.where(random.random(len(log)) < 0.2, operations[log.actions], log.actions))
    fitted = HMPM(2, kernel="homogeneous", last_action=False, tol=1e-6).fit(log)
    assert fitted.persistence_ == pytest.approx(truth.persistence_, abs=0.15)
    # The deepest fork is rarely met, so its weights are loose. The likelihood-ratio test allows each its own error.
    assert 0 < 2 * len(log) * (fitted.score(log) - truth.score(log)) < chi2.ppf(0.999, truth.weights_.size + 2)
    assert min(np.abs(fitted.weights_[order] - truth.weights_)[..., :-1].max() for order in ([0, 1], [1, 0])) < 0.15


def test_known_exploration_is_not_mistaken_for_preference():
    random = np.random.default_rng(0)
    truth = np.array([0.9, 0.08, 0.02])
    actions = np.where(random.random(20_000) < 0.3, random.integers(3, size=20_000), random.choice(3, 20_000, p=truth))
    log = Log.from_actions(actions, exploration=np.full(20_000, 0.3))
    model = HMPM(1, last_action=False, tol=1e-8).fit(log)
    assert model.online().predict_proba() == pytest.approx(truth, abs=0.01)
    assert model.predict_proba(log)[0] == pytest.approx(0.7 * truth + 0.1, abs=0.01)


def test_descriptors_give_a_child_never_seen_the_score_of_its_features():
    tree = ActionTree(["small", "large", "huge"], {(): [[0], [1], [2]]})
    log = Log.from_actions(["small", "large", "large"] * 2000, tree=tree, mask=[[True, True, False]] * 6000)
    assert HMPM(1, last_action=False).fit(log).online().predict_proba() == pytest.approx(
        [1 / 7, 2 / 7, 4 / 7], abs=1e-3
    )


def test_validation_switches_choose_the_persistence_that_training_cannot():
    random = np.random.default_rng(0)
    truth = known_model(random, 2, stay=1 - 1e-9)
    model = HMPM(supervised=True, kernel="homogeneous", last_action=False).fit(sampled_log(truth, random, 60, 50))
    truth.persistence_ = np.log(0.95 / 0.05)
    assert model.tune_stay(sampled_log(truth, random, 200, 50)).stay == 0.95


def test_a_regime_that_never_switches_can_return_from_overwhelming_evidence():
    model = HMPM(supervised=True, stay=1.0, last_action=False)
    model.fit(Log.from_actions("a" * 50 + "b" * 50, [0] * 50 + [1] * 50, regimes="x" * 50 + "y" * 50))
    assert model.forecast("a" * 400 + "b" * 900).after[-1] == pytest.approx([0, 1])
    with pytest.raises(InputError, match="regime changes"):
        model.fit(Log.from_actions("ab", regimes="xy"))


def test_masking_the_action_taken_is_an_error():
    with pytest.raises(InputError, match=r"row 0 rules out 'scan\(a\)'"):
        Log.from_actions([("scan", "a")], tree=TREE, mask=[np.arange(6) != 1])


def test_the_plain_hmm_takes_the_same_em_steps_as_hmmlearn():
    peer_module = pytest.importorskip("hmmlearn.hmm")
    log = sampled_log(known_model(np.random.default_rng(0)), np.random.default_rng(1), 20, 30)
    first, last = (CategoricalHMM(3, smoothing=0, max_iter=steps, tol=-np.inf).fit(log) for steps in (1, 11))
    peer = peer_module.CategoricalHMM(3, n_iter=10, tol=-np.inf, init_params="")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = first.start_, first.transitions_, first.emissions_
    peer.fit(log.actions[:, None], np.diff(log.bounds))
    assert last.transitions_ == pytest.approx(peer.transmat_)
    assert last.emissions_ == pytest.approx(peer.emissionprob_)
    assert last.score_samples(log).sum() == pytest.approx(peer.score(log.actions[:, None], np.diff(log.bounds)))


def test_the_two_stage_estimator_averages_scores_where_the_joint_model_averages_probabilities():
    tree, scores = ActionTree("abc"), np.array([[4.0, 0, 2], [0, 4, 2]])
    weights = scores @ tree.forks[0].descriptors
    joint = known_model(np.random.default_rng(0), 2, features=0, stay=0.9, tree=tree)
    joint.weights_ = weights[:, None]
    staged = TwoStage(2, last_action=False).fit("abcabc")
    staged.chain_.start_[:] = 0.5
    staged.choice_.weights_[0] = [[0, 0], *weights]
    assert joint.online().predict_proba() == pytest.approx([0.44, 0.44, 0.12], abs=0.005)
    assert staged.online().predict_proba() == pytest.approx(1 / 3)
