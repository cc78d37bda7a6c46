"""Acts: the commands, and the operations behind them."""
