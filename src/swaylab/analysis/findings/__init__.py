"""The Analysis seam: sentences, and the tables behind them. One file each."""
