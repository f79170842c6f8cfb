"""How to train it: series, networks, the compiled engine and Tune trainables."""
