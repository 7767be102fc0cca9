# %% [markdown]
# # Choosing a polynomial's degree
#
# A hundred noisy points lie around a known curve. Models are fitted to 35 of them and compared on 15. The other 50
# are kept for one final test.

# %%
import numpy as np

import foldwise as fw


def true_curve(x):
    return np.sin((x + np.pi / 2) ** 2)


random = np.random.RandomState(40)
x = np.linspace(0, np.pi / 4, 100)
X, y = x[:, np.newaxis], true_curve(x) + 0.1 * random.randn(100)
order = random.permutation(100)
split = fw.Split(train=order[:35], validation=order[35:50], test=order[50:])
fw.plot.split(x, y, split, true_curve)

# %% [markdown]
# ## By a validation set
#
# The training error can only fall as the degree rises. A line misses the bend, and degree 15 follows the noise.

# %%
degrees = [1, 2, 4, 8, 10, 15]
fw.plot.polynomial_fits(x, y, degrees, split=split, true_curve=true_curve)

# %% [markdown]
# The validation error picks degree 4. The test error is drawn only to show that this was a good choice. Had it
# been used for choosing, it would no longer be a test.

# %%
fw.plot.validation_curve(fw.PolynomialRegressor(), X, y, "degree", degrees, cv=split, show_test=True)

# %% [markdown]
# ## By folds, leave-one-out and the bootstrap
#
# Fifteen rows make a noisy judge. Resampling lets each of the 50 rows outside the test set both train and judge.

# %%
rows = np.sort(order[:50])
X_known, y_known = X[rows], y[rows]
grid = {"degree": range(1, 11)}
by_folds = fw.Search(fw.PolynomialRegressor(), grid, cv=5).fit(X_known, y_known)
by_rows = fw.Search(fw.PolynomialRegressor(), grid, cv="loo").fit(X_known, y_known)
resampled = {d: fw.bootstrap(fw.PolynomialRegressor(d), X_known, y_known).score.value for d in grid["degree"]}

print("5 folds:", by_folds.best_params_["degree"])
print("leave-one-out:", by_rows.best_params_["degree"])
print("bootstrap .632+:", min(resampled, key=resampled.get))
fw.plot.search(by_rows)

# %% [markdown]
# The winner is tested once. The noise alone has a mean square of 0.01, which no model can beat.

# %%
error = fw.evaluate(by_rows, X[split.test], y[split.test])["mse"]
print(f"Test MSE {error.value:.4f} ({error.low:.4f} to {error.high:.4f})")
fw.plot.fitted_curve(by_rows, X_known, y_known)

# %% [markdown]
# ## What a penalty changes
#
# A ridge penalty shrinks the coefficients. A high degree then stays smooth, so the choice of degree matters less and
# the choice of `alpha` takes its place: too little overfits, and too much flattens the curve.

# %%
fw.plot.polynomial_fits(x, y, [4, 10, 15], split=split, alpha=0.01, true_curve=true_curve)

# %%
fw.plot.validation_curve(fw.PolynomialRegressor(15), X_known, y_known, "alpha", np.logspace(-10, 3, 14), cv="loo")

# %% [markdown]
# More rows do the same as a penalty: they close the gap between the training and the validation error.

# %%
fw.plot.learning_curve(fw.PolynomialRegressor(4), X_known, y_known, sizes=[10, 15, 20, 30, 40])
