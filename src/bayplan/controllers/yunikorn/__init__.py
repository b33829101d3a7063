"""The YuniKorn front end: its applications, queues and admission controller. Start at `front_end.py`."""
