"""Truth tables, their expressions and their symmetries."""
