"""YuniKorn's configuration, and its labels and annotations."""
