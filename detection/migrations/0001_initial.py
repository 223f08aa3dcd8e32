import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

# Partitions are added by detection.partitions. Each holds one source, so no index needs that column.
# A full index costs up to two microseconds a flow, so they are few.
FLOW_TABLE = """
CREATE TABLE detection_flow (
    id bigint NOT NULL, source_id bigint NOT NULL, alert_id bigint,
    imported_at timestamptz NOT NULL, start timestamptz NOT NULL,
    src_packets bigint, dst_packets bigint, src_bytes bigint, dst_bytes bigint, duration double precision,
    threat real, uncertainty real, deviation real, novelty real,
    src_port integer, dst_port integer, protocol smallint, passes smallint, notable boolean NOT NULL,
    src_ip inet, dst_ip inet,
    decision text NOT NULL, predicted text, state text, service text, server_name text, community_id text
) PARTITION BY RANGE (source_id, imported_at);

CREATE INDEX flow_time ON detection_flow (start, id);
CREATE INDEX flow_from ON detection_flow (src_ip, start) WHERE src_ip IS NOT NULL;
CREATE INDEX flow_to ON detection_flow (dst_ip, start) WHERE dst_ip IS NOT NULL;
CREATE INDEX flow_port ON detection_flow (dst_port, start) WHERE dst_port IS NOT NULL;
CREATE INDEX flow_alert ON detection_flow (alert_id, start) WHERE alert_id IS NOT NULL;
CREATE INDEX flow_flagged ON detection_flow (start) WHERE decision <> 'normal';
CREATE INDEX flow_decision ON detection_flow (decision, start) WHERE decision <> 'normal';
CREATE INDEX flow_novel ON detection_flow (start) WHERE novelty >= 0;
CREATE INDEX flow_protocol ON detection_flow (protocol, start) WHERE protocol <> 6 AND protocol <> 17;
CREATE INDEX flow_novelty ON detection_flow (coalesce(novelty, '-1e9'), id) WHERE notable;
CREATE INDEX flow_threat ON detection_flow (coalesce(threat, '-1e9'), id) WHERE notable;
CREATE INDEX flow_uncertainty ON detection_flow (coalesce(uncertainty, '-1e9'), id) WHERE notable;
CREATE INDEX flow_deviation ON detection_flow (coalesce(deviation, '-1e9'), id) WHERE notable;
CREATE INDEX flow_duration ON detection_flow (coalesce(duration, '-1e9'), id) WHERE notable;
CREATE INDEX flow_bytes ON detection_flow ((coalesce(src_bytes, 0) + coalesce(dst_bytes, 0)), id) WHERE notable;

-- An alert's large JSON is kept out of line, so that counting alerts reads a third of the pages.
ALTER TABLE detection_alert SET (toast_tuple_target = 900);
-- Room on each page lets these totals be updated without touching their indexes.
ALTER TABLE detection_host SET (fillfactor = 70);
"""


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Flow",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("imported_at", models.DateTimeField()),
                ("start", models.DateTimeField(help_text="The import time, for a flow that has none.")),
                ("duration", models.FloatField(null=True)),
                ("src_ip", models.GenericIPAddressField(null=True)),
                ("src_port", models.IntegerField(null=True)),
                ("dst_ip", models.GenericIPAddressField(null=True)),
                ("dst_port", models.IntegerField(null=True)),
                ("protocol", models.SmallIntegerField(null=True)),
                ("src_packets", models.BigIntegerField(null=True)),
                ("dst_packets", models.BigIntegerField(null=True)),
                ("src_bytes", models.BigIntegerField(null=True)),
                ("dst_bytes", models.BigIntegerField(null=True)),
                ("state", models.TextField(null=True)),
                ("service", models.TextField(null=True)),
                ("server_name", models.TextField(null=True)),
                ("community_id", models.TextField(null=True)),
                ("threat", models.FloatField(null=True)),
                ("uncertainty", models.FloatField(null=True)),
                ("deviation", models.FloatField(null=True)),
                ("novelty", models.FloatField(null=True)),
                (
                    "passes",
                    models.SmallIntegerField(help_text="Dropout passes that the uncertainty rests on.", null=True),
                ),
                ("predicted", models.TextField(null=True)),
                (
                    "decision",
                    models.TextField(
                        choices=[
                            ("normal", "Normal"),
                            ("known", "Known attack"),
                            ("zero_day", "Zero-day candidate"),
                            ("uncertain", "Uncertain"),
                        ]
                    ),
                ),
                (
                    "notable",
                    models.BooleanField(default=False, help_text="Near the top of a sort order: see SortFloor."),
                ),
            ],
            options={
                "db_table": "detection_flow",
                "managed": False,
            },
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField(help_text="The group whose flows it collects.")),
                ("current", models.BooleanField(default=True, help_text="The group's new flows go to this alert.")),
                ("finding", models.JSONField(default=dict)),
                (
                    "judged_finding",
                    models.JSONField(blank=True, help_text="The finding as it was when it was closed.", null=True),
                ),
                ("title", models.TextField()),
                ("sentence", models.TextField(blank=True)),
                (
                    "lane",
                    models.CharField(
                        choices=[
                            ("zero_day", "Zero-day candidate"),
                            ("known", "Known attack"),
                            ("uncertain", "Uncertain"),
                        ],
                        default="zero_day",
                        max_length=10,
                    ),
                ),
                ("behaviour", models.TextField(blank=True)),
                ("technique", models.TextField(blank=True)),
                ("host", models.GenericIPAddressField(blank=True, null=True)),
                ("peer", models.GenericIPAddressField(blank=True, null=True)),
                ("src_ip", models.GenericIPAddressField(blank=True, null=True)),
                ("dst_ip", models.GenericIPAddressField(blank=True, null=True)),
                ("port", models.IntegerField(blank=True, null=True)),
                ("protocol", models.SmallIntegerField(blank=True, null=True)),
                ("flows", models.BigIntegerField(default=0)),
                (
                    "answered",
                    models.BigIntegerField(blank=True, help_text="How many of its flows were answered.", null=True),
                ),
                ("first_seen", models.DateTimeField(default=django.utils.timezone.now)),
                ("last_seen", models.DateTimeField(default=django.utils.timezone.now)),
                ("priority", models.FloatField(default=0)),
                ("severity", models.CharField(blank=True, max_length=10)),
                ("predicted", models.TextField(blank=True)),
                ("scores", models.JSONField(blank=True, null=True)),
                ("thresholds", models.JSONField(blank=True, null=True)),
                ("explanation", models.JSONField(blank=True, null=True)),
                (
                    "explained",
                    models.BooleanField(default=False, help_text="The explanation covers the present evidence."),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("watched", "Watched"),
                            ("new", "New"),
                            ("in_progress", "In progress"),
                            ("escalated", "Escalated"),
                            ("closed", "Closed"),
                            ("muted", "Muted"),
                        ],
                        default="new",
                        max_length=12,
                    ),
                ),
                (
                    "verdict",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("malicious", "Malicious"),
                            ("expected", "Expected"),
                            ("false_positive", "False positive"),
                            ("unsure", "Unsure"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "status_before_mute",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("watched", "Watched"),
                            ("new", "New"),
                            ("in_progress", "In progress"),
                            ("escalated", "Escalated"),
                            ("closed", "Closed"),
                            ("muted", "Muted"),
                        ],
                        max_length=12,
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, help_text="When it was raised."),
                ),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("claimed_at", models.DateTimeField(blank=True, null=True)),
                ("closed_at", models.DateTimeField(blank=True, null=True)),
                (
                    "follows",
                    models.ForeignKey(
                        blank=True,
                        help_text="The judged alert whose traffic changed or came back, or the one it was split from.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="followers",
                        to="detection.alert",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="alerts",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ("-priority", "id"),
            },
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                (
                    "kind",
                    models.CharField(
                        choices=[("live", "Live sensor"), ("capture", "Capture"), ("demo", "Simulated demo")],
                        default="live",
                        max_length=10,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("home_networks", models.JSONField(blank=True, default=list, help_text="Confirmed by a person.")),
                (
                    "suggested_networks",
                    models.JSONField(blank=True, default=list, help_text="Suggested from the first flows."),
                ),
                ("time_zone", models.CharField(default="UTC", max_length=64)),
                ("column_mapping", models.JSONField(blank=True, null=True)),
                (
                    "sensitivity",
                    models.CharField(
                        choices=[
                            ("quiet", "Quiet: only the strongest evidence"),
                            ("balanced", "Balanced"),
                            ("sensitive", "Sensitive: more leads, more false alarms"),
                        ],
                        default="balanced",
                        max_length=10,
                    ),
                ),
                ("frozen", models.BooleanField(default=False)),
                (
                    "method",
                    models.CharField(
                        choices=[("default", "Default"), ("paper", "The paper's, to the letter")],
                        default="default",
                        max_length=10,
                    ),
                ),
                (
                    "silent_after",
                    models.PositiveIntegerField(default=900, help_text="Seconds without a batch; 0 for never."),
                ),
                ("learning", models.BooleanField(default=True, help_text="Still trains itself as its baseline grows.")),
                (
                    "learned_from",
                    models.BigIntegerField(default=0, help_text="Flows it had when it last tried to learn."),
                ),
                (
                    "learned_since",
                    models.DateTimeField(blank=True, help_text="The middle of its first chunk then.", null=True),
                ),
                (
                    "learned_until",
                    models.DateTimeField(blank=True, help_text="The middle of its last chunk then.", null=True),
                ),
                ("clean_from", models.DateTimeField(blank=True, help_text="A period picked to learn from.", null=True)),
                ("clean_until", models.DateTimeField(blank=True, null=True)),
                ("flows", models.BigIntegerField(default=0)),
                ("flagged", models.BigIntegerField(default=0)),
                ("first_flow_at", models.DateTimeField(blank=True, null=True)),
                ("last_flow_at", models.DateTimeField(blank=True, null=True)),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ("name", "id"),
            },
        ),
        migrations.CreateModel(
            name="ModelVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=255)),
                (
                    "origin",
                    models.CharField(
                        choices=[
                            ("baseline", "Baseline learned without labels"),
                            ("upload", "Trained on an upload"),
                            ("traffic", "Trained on a source's traffic and verdicts"),
                            ("imported", "Imported"),
                        ],
                        max_length=10,
                    ),
                ),
                ("file", models.FileField(max_length=255, upload_to="")),
                ("sha256", models.CharField(max_length=64)),
                ("size", models.BigIntegerField(default=0)),
                ("card", models.JSONField(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ("-id",),
            },
        ),
        migrations.CreateModel(
            name="Evidence",
            fields=[
                (
                    "alert",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="evidence",
                        serialize=False,
                        to="detection.alert",
                    ),
                ),
                ("rows", models.BinaryField()),
                ("flows", models.BigIntegerField(help_text="How many flows the alert held when the rows were chosen.")),
            ],
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "key",
                    models.CharField(help_text="The idempotency key; by default the content's hash.", max_length=200),
                ),
                ("sha256", models.CharField(db_index=True, max_length=64)),
                ("name", models.CharField(blank=True, max_length=255)),
                ("size", models.BigIntegerField(default=0)),
                ("file", models.FileField(blank=True, max_length=255, upload_to="")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "status",
                    models.CharField(
                        choices=[("queued", "Queued"), ("running", "Running"), ("done", "Done"), ("failed", "Failed")],
                        default="queued",
                        max_length=10,
                    ),
                ),
                (
                    "stage",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting for a worker"),
                            ("reading", "Reading"),
                            ("learning", "Learning what is normal"),
                            ("scoring", "Scoring"),
                            ("finished", "Finished"),
                        ],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("stage_started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("progress", models.FloatField(default=0, help_text="Of the current stage, from 0 to 1.")),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "waiting_since",
                    models.DateTimeField(blank=True, help_text="When the present outage began.", null=True),
                ),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
                (
                    "receipt",
                    models.JSONField(blank=True, help_text="Set once the whole file has been read.", null=True),
                ),
                ("flows", models.BigIntegerField(default=0, help_text="Stored so far.")),
                ("flagged", models.BigIntegerField(default=0)),
                ("skipped", models.BigIntegerField(default=0)),
                (
                    "dropped",
                    models.BigIntegerField(default=0, help_text="Records that the sensor says it lost before sending."),
                ),
                ("error", models.TextField(blank=True)),
                ("cancelled", models.BooleanField(default=False)),
                (
                    "unknown_table",
                    models.JSONField(blank=True, help_text="First rows and a suggested column mapping.", null=True),
                ),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="batches",
                        to="detection.source",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "batches",
                "ordering": ("-id",),
            },
        ),
        migrations.CreateModel(
            name="ContextState",
            fields=[
                (
                    "source",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="context_state",
                        serialize=False,
                        to="detection.source",
                    ),
                ),
                ("checkpoint", models.CharField(blank=True, max_length=255)),
                ("journal", models.JSONField(default=list)),
                (
                    "has_baseline",
                    models.BooleanField(
                        default=False, help_text="What it held when learning ended is marked as usual."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="WindowState",
            fields=[
                (
                    "source",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="window_state",
                        serialize=False,
                        to="detection.source",
                    ),
                ),
                (
                    "file",
                    models.CharField(
                        blank=True, help_text="Megabytes a chunk, so they are kept in storage.", max_length=255
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="alert",
            name="source",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="alerts", to="detection.source"
            ),
        ),
        migrations.CreateModel(
            name="Host",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("address", models.GenericIPAddressField()),
                ("name", models.TextField(help_text="The latest DNS or TLS name it was reached by.", null=True)),
                ("first_seen", models.DateTimeField()),
                ("last_seen", models.DateTimeField()),
                ("flows_out", models.BigIntegerField()),
                ("flows_in", models.BigIntegerField()),
                ("bytes_sent", models.BigIntegerField()),
                ("bytes_received", models.BigIntegerField()),
                ("flagged", models.BigIntegerField()),
                (
                    "source",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="hosts",
                        to="detection.source",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="HostPeriod",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("flows", models.BigIntegerField()),
                ("flagged", models.BigIntegerField()),
                ("bytes", models.BigIntegerField()),
                (
                    "host",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="periods",
                        to="detection.host",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Lesson",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("malicious", models.BooleanField()),
                (
                    "label",
                    models.CharField(
                        blank=True, help_text="The attack's name, as a class for retraining.", max_length=60
                    ),
                ),
                (
                    "action",
                    models.UUIDField(help_text="Lessons given in one action are previewed, held and applied together."),
                ),
                ("rows", models.BinaryField(help_text="The alert's evidence when the lesson was applied.", null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Being applied"),
                            ("held", "Held: it would lose a confirmed attack"),
                            ("applied", "Applied"),
                            ("retracting", "Being retracted"),
                            ("retracted", "Retracted"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                (
                    "forced",
                    models.BooleanField(default=False, help_text="Apply it even if it loses a confirmed attack."),
                ),
                (
                    "effect",
                    models.JSONField(blank=True, help_text="What applying it did, in a preview's terms.", null=True),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "alert",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="lessons", to="detection.alert"
                    ),
                ),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="lessons", to="detection.source"
                    ),
                ),
            ],
            options={
                "ordering": ("id",),
            },
        ),
        migrations.AddField(
            model_name="alert",
            name="cleared_by",
            field=models.ForeignKey(
                blank=True,
                help_text="The false positive whose lesson closed this alert too.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="cleared",
                to="detection.lesson",
            ),
        ),
        migrations.CreateModel(
            name="Minute",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("flows", models.BigIntegerField()),
                ("flagged", models.BigIntegerField()),
                ("bytes", models.BigIntegerField()),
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
        ),
        migrations.AddField(
            model_name="source",
            name="model",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="active_on",
                to="detection.modelversion",
            ),
        ),
        migrations.AddField(
            model_name="modelversion",
            name="source",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="versions",
                to="detection.source",
            ),
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("learn", "Learn a baseline"),
                            ("train", "Train a model"),
                            ("evaluate", "Evaluate a model"),
                            ("import", "Import a model"),
                            ("compare", "Compare with the active model"),
                            ("change", "Change thresholds or model"),
                            ("reseed", "Apply verdicts"),
                            ("preview", "Preview a change"),
                            ("explain_alerts", "Explain alerts"),
                            ("explain_flow", "Explain a flow"),
                            ("demo", "Simulate a week"),
                            ("delete", "Delete a source"),
                        ],
                        max_length=20,
                    ),
                ),
                ("arguments", models.JSONField(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "status",
                    models.CharField(
                        choices=[("queued", "Queued"), ("running", "Running"), ("done", "Done"), ("failed", "Failed")],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("stage", models.CharField(blank=True, max_length=100)),
                ("progress", models.FloatField(default=0)),
                ("curve", models.JSONField(default=list, help_text="Training and validation loss by epoch.")),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "waiting_since",
                    models.DateTimeField(blank=True, help_text="When the present outage began.", null=True),
                ),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
                ("result", models.JSONField(blank=True, null=True)),
                ("error", models.TextField(blank=True)),
                ("cancelled", models.BooleanField(default=False)),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="jobs",
                        to="detection.source",
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="jobs",
                        to="detection.modelversion",
                    ),
                ),
            ],
            options={
                "ordering": ("-id",),
            },
        ),
        migrations.CreateModel(
            name="Chunk",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("index", models.PositiveIntegerField()),
                (
                    "phase",
                    models.CharField(
                        choices=[
                            ("read", "Read"),
                            ("observed", "Observed"),
                            ("scored", "Scored"),
                            ("decided", "Decided"),
                        ],
                        default="read",
                        max_length=10,
                    ),
                ),
                (
                    "file",
                    models.CharField(
                        help_text="The table as its last phase left it, as Parquet in storage.", max_length=255
                    ),
                ),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("flows", models.PositiveIntegerField()),
                ("first_flow_at", models.DateTimeField()),
                ("last_flow_at", models.DateTimeField()),
                ("middle_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("reached_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "imported_at",
                    models.DateTimeField(blank=True, help_text="When it was decided: its flows' partition.", null=True),
                ),
                ("thresholds", models.JSONField(blank=True, help_text="Those that judged it.", null=True)),
                (
                    "batch",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chunks",
                        to="detection.batch",
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chunks",
                        to="detection.source",
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="detection.modelversion",
                    ),
                ),
            ],
            options={
                "ordering": ("batch_id", "index"),
            },
        ),
        migrations.AddField(
            model_name="alert",
            name="model",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="detection.modelversion",
            ),
        ),
        migrations.CreateModel(
            name="Mute",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("host", models.CharField(blank=True, help_text="An address or a CIDR network.", max_length=49)),
                ("peer", models.CharField(blank=True, help_text="An address or a CIDR network.", max_length=49)),
                ("port", models.PositiveIntegerField(blank=True, null=True)),
                ("protocol", models.PositiveSmallIntegerField(blank=True, null=True)),
                ("behaviour", models.CharField(blank=True, max_length=60)),
                ("reason", models.CharField(max_length=500)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField()),
                ("revoked_at", models.DateTimeField(blank=True, null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="mutes",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="mutes", to="detection.source"
                    ),
                ),
            ],
            options={
                "ordering": ("-id",),
            },
        ),
        migrations.AddField(
            model_name="alert",
            name="mute",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="alerts",
                to="detection.mute",
            ),
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("too_few_flows", "Too few flows to learn from"),
                            ("not_learned", "No baseline could be learned"),
                            ("misfit", "The model does not fit this traffic"),
                            ("silent", "Silent sensor"),
                        ],
                        max_length=20,
                    ),
                ),
                ("text", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("resolved_at", models.DateTimeField(blank=True, null=True)),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="notices", to="detection.source"
                    ),
                ),
            ],
            options={
                "ordering": ("-id",),
            },
        ),
        migrations.CreateModel(
            name="Service",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("protocol", models.SmallIntegerField()),
                ("port", models.IntegerField()),
                ("name", models.TextField(null=True)),
                ("first_seen", models.DateTimeField()),
                ("last_seen", models.DateTimeField()),
                ("flows", models.BigIntegerField()),
                ("bytes", models.BigIntegerField()),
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
        ),
        migrations.CreateModel(
            name="SortFloor",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("floors", models.JSONField(default=dict)),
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
        ),
        migrations.CreateModel(
            name="ThresholdMove",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "cause",
                    models.CharField(
                        choices=[
                            ("traffic", "Traffic"),
                            ("feedback", "Feedback"),
                            ("model", "Model"),
                            ("manual", "Manual"),
                        ],
                        max_length=10,
                    ),
                ),
                ("note", models.TextField(blank=True)),
                ("at", models.DateTimeField(help_text="On the traffic's own clock.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("threat", models.FloatField()),
                ("uncertainty", models.FloatField()),
                ("deviation", models.FloatField()),
                (
                    "adapted",
                    models.JSONField(default=dict, help_text="The windows' own, before feedback and sensitivity."),
                ),
                ("reference", models.JSONField(default=dict, help_text="The model's fixed calibration.")),
                (
                    "created_by",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="detection.modelversion",
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="ledger",
                        to="detection.source",
                    ),
                ),
            ],
            options={
                "ordering": ("-id",),
            },
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(fields=["source", "-created_at"], name="batch_recent"),
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(
                condition=models.Q(("status__in", ("queued", "running"))),
                fields=["source", "id"],
                name="batch_unfinished",
            ),
        ),
        migrations.AddIndex(
            model_name="batch",
            index=models.Index(condition=models.Q(("status", "failed")), fields=["source"], name="batch_failed"),
        ),
        migrations.AddConstraint(
            model_name="batch",
            constraint=models.UniqueConstraint(fields=("source", "key"), name="one_batch_per_key"),
        ),
        migrations.AddConstraint(
            model_name="host",
            constraint=models.UniqueConstraint(fields=("source", "address"), name="one_row_per_host"),
        ),
        migrations.AddConstraint(
            model_name="hostperiod",
            constraint=models.UniqueConstraint(fields=("host", "at"), name="one_row_per_host_period"),
        ),
        migrations.AddConstraint(
            model_name="minute",
            constraint=models.UniqueConstraint(fields=("source", "at"), name="one_row_per_minute"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("status__in", ("queued", "running"))), fields=["kind"], name="job_unfinished"
            ),
        ),
        migrations.AddIndex(
            model_name="chunk",
            index=models.Index(fields=["source", "imported_at"], name="chunk_imported"),
        ),
        migrations.AddConstraint(
            model_name="chunk",
            constraint=models.UniqueConstraint(fields=("batch", "index"), name="one_chunk_per_place"),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(
                condition=models.Q(("status__in", ("new", "in_progress", "escalated"))),
                fields=["-priority", "id"],
                name="alert_queue",
            ),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(fields=["source", "status", "lane"], name="alert_counts"),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(
                condition=models.Q(("verdict", ""), _negated=True), fields=["source", "verdict"], name="alert_judged"
            ),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(fields=["host"], name="alert_host"),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(fields=["peer"], name="alert_peer"),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(fields=["updated_at", "id"], name="alert_updated"),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(fields=["created_at"], name="alert_created"),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(
                condition=models.Q(("explained", False), ("status__in", ("new", "in_progress", "escalated"))),
                fields=["source"],
                name="alert_unexplained",
            ),
        ),
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(
                condition=models.Q(("current", True)), fields=("source", "key"), name="one_per_group"
            ),
        ),
        migrations.AddConstraint(
            model_name="notice",
            constraint=models.UniqueConstraint(
                condition=models.Q(("resolved_at", None)),
                fields=("source", "kind"),
                name="one_standing_notice_of_a_kind",
            ),
        ),
        migrations.AddConstraint(
            model_name="service",
            constraint=models.UniqueConstraint(fields=("source", "protocol", "port"), name="one_row_per_service"),
        ),
        migrations.AddConstraint(
            model_name="sortfloor",
            constraint=models.UniqueConstraint(fields=("source", "day"), name="one_floor_per_day"),
        ),
        migrations.AddIndex(
            model_name="thresholdmove",
            index=models.Index(fields=["source", "-id"], name="ledger_newest"),
        ),
        migrations.AddIndex(
            model_name="thresholdmove",
            index=models.Index(fields=["source", "at", "id"], name="ledger_period"),
        ),
        migrations.AddIndex(
            model_name="thresholdmove",
            index=models.Index(
                condition=models.Q(("cause", "traffic"), _negated=True), fields=["source"], name="ledger_marks"
            ),
        ),
        migrations.RunSQL(FLOW_TABLE, "DROP TABLE detection_flow"),
    ]
