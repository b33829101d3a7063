"""A run's GPUs can be a fraction."""

from alembic import op
from sqlalchemy import Double

revision = "2"
down_revision = "1"


def upgrade() -> None:
    with op.batch_alter_table("runs") as runs:
        runs.alter_column("gpus", type_=Double, existing_nullable=False)
