# %% [markdown]
# # Softmax regression by gradient descent
#
# A network with no hidden layer is softmax regression. Here it takes plain full-batch steps from weights of zero, so
# its loss starts at ln 3 = 1.099, the loss of a guess among three classes.

# %%
import os
from pathlib import Path

import foldwise as fw


def descent(steps, preprocess=None):
    optimizer = fw.SGD(0.1, momentum=0)
    return fw.MLPClassifier(
        hidden=(), init="zeros", optimizer=optimizer, epochs=steps, batch_size=None, preprocess=preprocess
    )


X = [[1, 2, 1, 1], [2, 1, 3, 2], [3, 1, 3, 4], [4, 1, 5, 5], [1, 7, 5, 5], [1, 2, 5, 6], [1, 6, 6, 6], [1, 7, 7, 7]]
y = [2, 2, 2, 1, 1, 1, 0, 0]
model = descent(2001).fit(X, y)
print(f"Loss {fw.losses.sparse_categorical_crossentropy(y, model.predict_proba(X)):.4f}")
fw.plot.history(model)

# %% [markdown]
# The early zigzag shows that a rate of 0.1 is almost too high for these unscaled inputs. `predict_proba` gives the
# softmax, and `predict` its likeliest class.

# %%
new_rows = [[1, 11, 7, 9], [1, 3, 4, 3], [1, 1, 0, 1]]
print(model.predict_proba(new_rows).round(2))
print(model.predict(new_rows))

# %% [markdown]
# ## On a file
#
# This reads the penguins, whose grams need scaling first. foldwise does not ship Richard Forsyth's zoo table (16
# traits, then one of 7 classes). Set `ZOO_CSV` to your copy, and the loss is 0.0549 with all 101 animals right.

# %%
if zoo := os.environ.get("ZOO_CSV"):
    table, preprocess = fw.read_table(zoo), None
    target = table.columns[-1]
else:
    folder = Path("examples" if Path("examples").is_dir() else ".")
    table, target, preprocess = fw.read_table(folder / "penguins.csv"), "species", "standard"

X, y = table.drop(target), table[target]
model = descent(2000, preprocess).fit(X, y)
print(f"Loss {model.history_['loss'][-1]:.4f}; {model.score(X, y):.0%} of the training rows are right.")

# %% [markdown]
# Getting the training rows right says little. Cross-validation scores each row by a model that has not seen it.
# `SoftmaxClassifier` needs no rate and no count of steps: it solves the same model, with a penalty, to its optimum.

# %%
for estimator in (descent(2000, preprocess), fw.SoftmaxClassifier()):
    accuracy = fw.cross_validate(estimator, X, y, metric="accuracy").score
    print(f"{type(estimator).__name__}: {accuracy.value:.0%} ({accuracy.low:.0%} to {accuracy.high:.0%})")
fw.plot.folds(X, y, cv=5)
