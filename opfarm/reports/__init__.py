"""What the runs say: a check, a bisection, a repro script and the site."""
