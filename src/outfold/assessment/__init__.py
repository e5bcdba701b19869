"""What the out-of-fold table says about a stack. Nothing here fits a member."""
