import django.core.serializers.json
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

IMMUTABLE = """
CREATE FUNCTION refuse_snapshot_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'A snapshot never changes';
END $$;
CREATE TRIGGER immutable BEFORE UPDATE ON reports_snapshot FOR EACH ROW EXECUTE FUNCTION refuse_snapshot_change();
"""


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("detection", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Recheck",
            fields=[
                (
                    "source",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="detection.source",
                    ),
                ),
                ("confirmed", models.PositiveIntegerField()),
                ("caught", models.PositiveIntegerField()),
                (
                    "lessons",
                    models.JSONField(
                        help_text="How many attacks were confirmed at the time, and the newest lesson's id."
                    ),
                ),
                ("move_id", models.BigIntegerField(help_text="The ledger's latest row at the time.", null=True)),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Recipient",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("address", models.EmailField(max_length=254, unique=True)),
            ],
            options={
                "ordering": ("address",),
            },
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("monday", models.DateField()),
                ("report", models.JSONField(encoder=django.core.serializers.json.DjangoJSONEncoder)),
                ("figures", models.JSONField(encoder=django.core.serializers.json.DjangoJSONEncoder)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "source",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="detection.source",
                    ),
                ),
            ],
            options={
                "ordering": ("-monday", "-id"),
            },
        ),
        migrations.CreateModel(
            name="Mailing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("sent_at", models.DateTimeField(blank=True, null=True)),
                ("error", models.CharField(blank=True, max_length=200)),
                (
                    "recipient",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="mailings", to="reports.recipient"
                    ),
                ),
                (
                    "snapshot",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="mailings", to="reports.snapshot"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Day",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateField()),
                ("mix", models.JSONField(help_text="A histogram of each feature, with the busiest hosts in each bin.")),
                (
                    "source",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="detection.source",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("source", "at"), name="one_row_per_day")],
            },
        ),
        migrations.CreateModel(
            name="Hour",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("flows", models.BigIntegerField()),
                ("flagged", models.BigIntegerField()),
                (
                    "hidden",
                    models.BigIntegerField(
                        help_text="Flows that only the model's original thresholds would have flagged."
                    ),
                ),
                ("scores", models.JSONField(help_text="A histogram of each score.")),
                (
                    "source",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="detection.source",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("source", "at"), name="one_row_per_hour")],
            },
        ),
        migrations.AddConstraint(
            model_name="snapshot",
            constraint=models.UniqueConstraint(fields=("source", "monday"), name="one_snapshot_per_week"),
        ),
        migrations.RunSQL(IMMUTABLE, "DROP FUNCTION refuse_snapshot_change CASCADE"),
    ]
