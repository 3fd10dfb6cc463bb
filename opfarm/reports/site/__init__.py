"""The static site. Python decides everything that it says; the scripts in `assets/` only draw it."""
