"""An ensemble of random LSTMs."""
