from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from sluice.django._schema import upgrade


def create(_: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    upgrade(editor.connection)


class Migration(migrations.Migration):
    """Undoing it leaves the schema and its jobs, which only `migrate down` removes."""

    initial = True
    atomic = False  # The script says which of its parts share a transaction.
    operations = (migrations.RunPython(create, migrations.RunPython.noop),)
