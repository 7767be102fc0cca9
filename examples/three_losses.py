# %% [markdown]
# # The three cross-entropies
#
# One small network is trained on three problems. The form of the labels decides its output layer and its loss.

# %%
from sklearn.datasets import make_blobs, make_circles
from sklearn.model_selection import train_test_split

import foldwise as fw


def train(X, y, validation_share, epochs, batch_size):
    X_train, X_val, y_train, y_val = train_test_split(X, y, test_size=validation_share, random_state=0)
    network = fw.MLPClassifier(
        hidden=(60,),
        init="he_uniform",
        dropout=0.2,
        optimizer=fw.SGD(0.01, momentum=0.9),
        epochs=epochs,
        batch_size=batch_size,
        preprocess=None,
    ).fit(X_train, y_train, validation_data=(X_val, y_val))
    loss, accuracy = network.history_["val_loss"][-1], network.history_["val_accuracy"][-1]
    print(f"Last epoch: validation loss {loss:.2f}, accuracy {accuracy:.0%}")
    return network


# %% [markdown]
# ## Two circles: binary cross-entropy
#
# Two labels need one sigmoid unit. The rings overlap, so no model can get every point right. At first the training
# loss lies above the validation loss, because it is measured with dropout on.

# %%
X, y = make_circles(5000, noise=0.1, random_state=1)
network = train(X, y, validation_share=0.4, epochs=2000, batch_size=256)
fw.plot.history(network)

# %%
fw.plot.classes(X, y, network)

# %% [markdown]
# ## Three blobs: categorical cross-entropy
#
# One-hot rows get a softmax, with a unit for each column. Rows of probabilities would work in the same way.

# %%
X, y = make_blobs(1000, centers=3, cluster_std=2, random_state=2)
network = train(X, fw.losses.one_hot(y, 3), validation_share=0.5, epochs=1000, batch_size=128)
fw.plot.classes(X, y, network)

# %% [markdown]
# ## Twenty blobs: sparse categorical cross-entropy
#
# Plain labels get the same softmax and the same loss, but no one-hot matrix is ever built.

# %%
X, y = make_blobs(10000, centers=20, cluster_std=0.1, random_state=2)
network = train(X, y, validation_share=0.5, epochs=1000, batch_size=128)
fw.plot.classes(X, y, network)
