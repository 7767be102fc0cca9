"""Linear models against scikit-learn: whole searches through `fw.Search`, and single fits."""

import numpy as np
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import foldwise as fw
from benchmarks.timing import best_time, once, print_header, print_row

DEGREES, ALPHAS = range(1, 16), np.logspace(-6, 2, 20)
SHAPES = ((100_000, 50), (100, 1_000), (200, 5), (5_000, 500))


def curve(rows):
    random = np.random.default_rng(0)
    x = random.uniform(0, np.pi / 4, rows)
    return x[:, np.newaxis], np.sin((x + np.pi / 2) ** 2) + 0.1 * random.normal(size=rows)


def classes(rows, columns, count):
    informative = min(columns, 20)
    return make_classification(rows, columns, n_informative=informative, n_redundant=0, n_classes=count, random_state=0)


def terms(degree=1):
    return StandardScaler(), PolynomialFeatures(degree, include_bias=False), StandardScaler()


def quickest(peers):
    """The name and the timing of the quickest of some slow calls, each made once."""
    timings = {name: once(work) for name, work in peers.items()}
    return min(timings.items(), key=lambda entry: entry[1].seconds)


def compare(title, search, X, y, peers):
    """Each peer returns every candidate's score, in the order of the search's grid."""
    ours = best_time(lambda: search.fit(X, y).results_["validation"].to_numpy(), repeats=20, budget=2)
    name, theirs = quickest(peers)
    gap = np.abs(ours.result / theirs.result - 1).max()
    print_row(title, ours.seconds, name, theirs.seconds, f"{theirs.seconds / ours.seconds:.3g}×", f"{gap:.0e}")


def polynomial_grid():
    (X, y), folds = curve(1_000), KFold(10, shuffle=True, random_state=0)
    grid = {"polynomialfeatures__degree": DEGREES, "ridge__alpha": ALPHAS}

    def peer(n_jobs):
        search = GridSearchCV(make_pipeline(*terms(), Ridge()), grid, cv=folds, scoring="neg_mean_squared_error")
        scores = search.set_params(n_jobs=n_jobs).fit(X, y).cv_results_["mean_test_score"]
        return -scores.reshape(len(DEGREES), -1).T.ravel()

    search = fw.Search(fw.PolynomialRegressor(), {"degree": DEGREES, "alpha": ALPHAS}, cv=folds)
    peers = {"`GridSearchCV`": lambda: peer(None), "`GridSearchCV`, every core": lambda: peer(-1)}
    compare("15 degrees × 20 penalties × 10 folds, 1,000 rows", search, X, y, peers)


def leave_one_out():
    X, y = curve(100_000)

    def peer(mode):
        ridge = RidgeCV(ALPHAS, gcv_mode=mode, store_cv_results=True)
        scores = [make_pipeline(*terms(degree), ridge).fit(X, y)[-1].cv_results_.mean(axis=0) for degree in DEGREES]
        return np.transpose(scores).ravel()

    search = fw.Search(fw.PolynomialRegressor(), {"degree": DEGREES, "alpha": ALPHAS}, cv="loo")
    peers = {f"`RidgeCV` for each degree, {mode}": lambda mode=mode: peer(mode) for mode in ("auto", "svd")}
    compare("the same grid by leave-one-out, 100,000 rows", search, X, y, peers)


def softmax_path():
    (X, y), alphas = classes(20_000, 50, 5), np.logspace(4, -4, 10)
    X, folds = StandardScaler().fit_transform(X), StratifiedKFold(5, shuffle=True, random_state=0)

    def peer(solver, n_jobs):
        settings = {"l1_ratios": (0,), "use_legacy_attributes": False, "tol": 1e-6, "max_iter": 1000, "n_jobs": n_jobs}
        search = LogisticRegressionCV(Cs=1 / alphas, cv=folds, scoring="neg_log_loss", solver=solver, **settings)
        return -search.fit(X, y).scores_.mean(axis=0).ravel()

    peers = {
        f"`LogisticRegressionCV`, {solver}{', every core' if n_jobs else ''}": lambda s=solver, n=n_jobs: peer(s, n)
        for solver in ("lbfgs", "newton-cholesky")
        for n_jobs in (None, -1)
    }
    search = fw.Search(fw.SoftmaxClassifier(), {"alpha": alphas}, cv=folds)
    compare("softmax, 20,000 × 50, 5 classes, 10 penalties × 5 folds", search, X, y, peers)


def single_fit(title, model, peers, X, y):
    """The peers are timed after the scaler that makes them the same model, and also alone on scaled columns."""
    scaled = StandardScaler().fit_transform(X)

    def seconds(estimator, inputs):
        return best_time(lambda: estimator.fit(inputs, y), repeats=30, budget=0.5).seconds

    ours, alone = seconds(model, X), {name: seconds(peer, scaled) for name, peer in peers.items()}
    name = min(alone, key=alone.get)
    ratios = seconds(make_pipeline(StandardScaler(), peers[name]), X) / ours, alone[name] / ours
    print_row(title, f"{len(X):,} × {X.shape[1]:,}", ours * 1e3, name, *(f"{ratio:.1f}×" for ratio in ratios))


def single_fits():
    print_header("Single fits", "Model", "Shape", "foldwise, ms", "Best solver", "With its scaler", "Solver alone")
    for rows, columns in SHAPES:
        X, labels = classes(rows, columns, 2)
        y = X @ np.linspace(-1, 1, columns) + labels * 10
        ridges = {solver: Ridge(solver=solver, tol=1e-6) for solver in ("cholesky", "lsqr")}
        single_fit("ridge", fw.PolynomialRegressor(alpha=1), ridges, X, y)
        single_fit("least squares", fw.PolynomialRegressor(), {"lstsq": LinearRegression()}, X, y)
        for count in (2, 5):
            solvers = ("lbfgs", "newton-cg", "newton-cholesky")[: 3 if columns * count <= 500 else 2]
            peers = {solver: LogisticRegression(solver=solver, tol=1e-6, max_iter=1000) for solver in solvers}
            single_fit(f"{count} classes", fw.SoftmaxClassifier(), peers, *classes(rows, columns, count))


def main():
    print_header("Searches", "Search", "foldwise, s", "Quickest peer", "Its time, s", "Ratio", "Largest gap in a score")
    polynomial_grid()
    leave_one_out()
    softmax_path()
    single_fits()


if __name__ == "__main__":
    main()
