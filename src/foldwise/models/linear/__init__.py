"""Linear models solved to their optimum: polynomial, ridge and softmax regression."""
