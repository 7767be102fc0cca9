"""Linear models solved exactly: polynomial, ridge and softmax regression."""
