"""Ways to turn members' predictions into one."""
