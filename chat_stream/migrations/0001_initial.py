import chat_stream.models
import django.db.models.deletion
import django.utils.timezone
import uuid
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Chat',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('assistant', models.CharField(max_length=100, verbose_name='assistant')),
                ('owner', chat_stream.models.KeyField(max_length=200, verbose_name='owner')),
                ('key', chat_stream.models.KeyField(max_length=128, verbose_name='key')),
                ('title', models.CharField(blank=True, max_length=200, verbose_name='title')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='created')),
                ('updated_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now, verbose_name='updated')),
                ('user', models.ForeignKey(null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to=settings.AUTH_USER_MODEL, verbose_name='user')),
            ],
            options={
                'verbose_name': 'chat',
                'verbose_name_plural': 'chats',
            },
        ),
        migrations.CreateModel(
            name='Attachment',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ('owner', chat_stream.models.KeyField(db_index=True, max_length=200)),
                ('file', models.FileField(storage=chat_stream.models.attachment_storage, upload_to=chat_stream.models.attachment_path)),
                ('filename', models.CharField(max_length=255, verbose_name='file name')),
                ('media_type', models.CharField(max_length=100, verbose_name='media type')),
                ('size', models.PositiveIntegerField(verbose_name='size')),
                ('digest', models.CharField(max_length=64)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='created')),
                ('user', models.ForeignKey(null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('chat', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='attachments', to='chat_stream.chat')),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='Message',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('position', models.PositiveIntegerField()),
                ('active', models.BooleanField(default=True)),
                ('key', chat_stream.models.KeyField(max_length=128)),
                ('role', models.CharField(max_length=16, verbose_name='role')),
                ('status', models.CharField(choices=[('streaming', 'streaming'), ('completed', 'completed'), ('paused', 'paused'), ('stopped', 'stopped'), ('interrupted', 'interrupted'), ('failed', 'failed')], default='completed', max_length=16, verbose_name='status')),
                ('content', models.TextField()),
                ('text', models.TextField(blank=True, verbose_name='text')),
                ('digest', models.CharField(blank=True, max_length=64)),
                ('feedback', models.SmallIntegerField(choices=[(1, 'good'), (-1, 'bad')], db_index=True, null=True, verbose_name='feedback')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='created')),
                ('chat', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='messages', to='chat_stream.chat')),
                ('parent', models.ForeignKey(db_constraint=False, db_index=False, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='chat_stream.message')),
            ],
            options={
                'verbose_name': 'message',
                'verbose_name_plural': 'messages',
            },
        ),
        migrations.CreateModel(
            name='ApprovalRequest',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('key', chat_stream.models.KeyField(max_length=64, unique=True)),
                ('tool_call_id', models.CharField(max_length=64)),
                ('tool_name', models.CharField(max_length=64, verbose_name='tool')),
                ('arguments', models.TextField(verbose_name='arguments')),
                ('prompt', models.TextField(blank=True, verbose_name='question')),
                ('permission', models.CharField(blank=True, max_length=255, verbose_name='permission')),
                ('state', models.CharField(choices=[('pending', 'pending'), ('approved', 'approved'), ('denied', 'denied'), ('expired', 'expired'), ('withdrawn', 'withdrawn')], db_index=True, default='pending', max_length=16, verbose_name='state')),
                ('decided_at', models.DateTimeField(null=True, verbose_name='decided')),
                ('reason', models.TextField(blank=True, verbose_name='reason')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='created')),
                ('expires_at', models.DateTimeField(verbose_name='expires')),
                ('decided_by', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL, verbose_name='decided by')),
                ('message', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='approvals', to='chat_stream.message')),
            ],
            options={
                'verbose_name': 'approval',
                'verbose_name_plural': 'approvals',
            },
        ),
        migrations.CreateModel(
            name='Meter',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('key', chat_stream.models.KeyField(max_length=320, unique=True)),
                ('resets_at', models.DateTimeField()),
                ('messages', models.PositiveIntegerField(default=0)),
                ('tokens', models.PositiveBigIntegerField(default=0)),
                ('usd', models.DecimalField(decimal_places=10, default=0, max_digits=18)),
                ('user', models.ForeignKey(db_constraint=False, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='Run',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('status', models.CharField(choices=[('streaming', 'streaming'), ('completed', 'completed'), ('paused', 'paused'), ('stopped', 'stopped'), ('interrupted', 'interrupted'), ('failed', 'failed')], db_index=True, default='streaming', max_length=16, verbose_name='status')),
                ('trigger', models.CharField(choices=[('message', 'message'), ('regenerate', 'regenerate'), ('continue', 'continue')], max_length=16, verbose_name='trigger')),
                ('context', models.TextField()),
                ('first_seq', models.PositiveBigIntegerField()),
                ('fresh_seq', models.PositiveBigIntegerField()),
                ('last_seq', models.PositiveBigIntegerField(null=True)),
                ('worker', models.CharField(max_length=100, verbose_name='worker')),
                ('renewed_at', models.DateTimeField()),
                ('watched_at', models.DateTimeField(null=True)),
                ('stop_reason', models.CharField(blank=True, max_length=16, verbose_name='stop reason')),
                ('replays_owed', models.PositiveIntegerField(default=0)),
                ('error', models.TextField(blank=True, verbose_name='error')),
                ('trace', models.TextField(default='[]')),
                ('started_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now, verbose_name='started')),
                ('ended_at', models.DateTimeField(null=True, verbose_name='ended')),
                ('prune_at', models.DateTimeField(db_index=True, null=True)),
                ('chat', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='runs', to='chat_stream.chat', verbose_name='chat')),
                ('live_chat', models.OneToOneField(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='live_run', to='chat_stream.chat')),
                ('message', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='runs', to='chat_stream.message')),
            ],
            options={
                'verbose_name': 'run',
                'verbose_name_plural': 'runs',
                'permissions': [('stop_run', 'Can stop a live run')],
            },
        ),
        migrations.CreateModel(
            name='ModelCall',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('assistant', models.CharField(max_length=100, verbose_name='assistant')),
                ('model', models.CharField(db_index=True, max_length=200, verbose_name='model')),
                ('input_tokens', models.PositiveIntegerField(verbose_name='input tokens')),
                ('output_tokens', models.PositiveIntegerField(verbose_name='output tokens')),
                ('cached_tokens', models.PositiveIntegerField(verbose_name='cached tokens')),
                ('reasoning_tokens', models.PositiveIntegerField(verbose_name='reasoning tokens')),
                ('cost', models.DecimalField(decimal_places=10, max_digits=18, null=True, verbose_name='cost')),
                ('estimated', models.BooleanField(verbose_name='estimated')),
                ('failed', models.BooleanField(verbose_name='failed')),
                ('first_token_ms', models.PositiveIntegerField(null=True, verbose_name='first token (ms)')),
                ('duration_ms', models.PositiveIntegerField(verbose_name='duration (ms)')),
                ('created_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now, verbose_name='created')),
                ('user', models.ForeignKey(db_constraint=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL, verbose_name='user')),
                ('run', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='calls', to='chat_stream.run')),
            ],
            options={
                'verbose_name': 'model call',
                'verbose_name_plural': 'usage',
            },
        ),
        migrations.CreateModel(
            name='ChunkBatch',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('first_seq', models.PositiveBigIntegerField()),
                ('data', models.TextField()),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='batches', to='chat_stream.run')),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.AddIndex(
            model_name='chat',
            index=models.Index(fields=['owner', 'assistant', 'updated_at'], name='chat_stream_recent'),
        ),
        migrations.AddConstraint(
            model_name='chat',
            constraint=models.UniqueConstraint(fields=('owner', 'assistant', 'key'), name='chat_stream_key'),
        ),
        migrations.AddIndex(
            model_name='message',
            index=models.Index(fields=['chat', 'position'], name='chat_stream_position'),
        ),
        migrations.AddIndex(
            model_name='message',
            index=models.Index(fields=['chat', 'key'], name='chat_stream_message_key'),
        ),
        migrations.AddConstraint(
            model_name='chunkbatch',
            constraint=models.UniqueConstraint(fields=('run', 'first_seq'), name='chat_stream_seq'),
        ),
    ]
