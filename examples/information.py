# %% [markdown]
# # From information to cross-entropy
#
# An outcome of probability p carries −log₂ p bits. Each halving of the probability adds one bit.

# %%
import numpy as np

import foldwise as fw

print(fw.info.information([0.5, 0.1]).round(3))
fw.plot.information()

# %% [markdown]
# Entropy is the information to expect. A fair coin has 1 bit, and a coin that always lands heads has none.

# %%
print(f"A fair die has {fw.info.entropy([1 / 6] * 6):.3f} bits.")
fw.plot.coin_entropy()

# %% [markdown]
# ## A prefix code
#
# The bits are real. To report the weather, give the common outcomes short codewords, none of which starts another.
# No such code is shorter on average than the entropy, and this one reaches it.

# %%
weather = {"sun": 1 / 2, "cloud": 1 / 4, "rain": 1 / 8, "snow": 1 / 8}
code = fw.info.huffman_code(weather)
print(code)
print(f"Entropy {fw.info.entropy(weather)} bits; mean length {fw.info.expected_length(code, weather)} bits.")

week = ["sun", "sun", "cloud", "rain", "sun", "snow", "cloud"]
message = fw.info.encode(code, week)
print(message.to01(), fw.info.decode(code, message) == week)

# %% [markdown]
# ## The wrong code
#
# Someone who believes that it mostly rains builds another code. Its mean length under the real weather is the
# cross-entropy, and the excess over the entropy is the Kullback–Leibler divergence.

# %%
belief = {"sun": 1 / 8, "cloud": 1 / 4, "rain": 1 / 2, "snow": 1 / 8}
wrong_code = fw.info.huffman_code(belief)
print(f"Mean length {fw.info.expected_length(wrong_code, weather)} bits.")
print(f"Cross-entropy {fw.info.cross_entropy(weather, belief)} bits.")
fw.plot.distributions(weather, belief)

# %% [markdown]
# ## The loss
#
# A classifier's probabilities are such a belief, and its loss is the same cross-entropy, measured on labelled rows
# and in nats. So training shortens the message that would send the labels to someone who has the inputs.

# %%
days = [0, 0, 0, 0, 1, 1, 2, 3]
loss = fw.losses.sparse_categorical_crossentropy(days, [list(belief.values())] * len(days))
print(f"{loss:.3f} nats = {loss / np.log(2):.1f} bits")
