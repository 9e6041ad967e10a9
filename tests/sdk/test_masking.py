"""Plain settings survive, and secrets of every kind stay out of what the SDK stores."""

import json
import random
import shlex
import string
import sys
from types import SimpleNamespace

import pytest

from stepscope.sdk.config import masking
from stepscope.sdk.config.encoding import encode_config
from stepscope.sdk.config.masking import mask_command, mask_message, mask_text
from stepscope.sdk.config.secrecy import looks_like_credential
from support.jobs import jobs_fixture  # noqa: F401

FAKE = "Fake" + "0" * 4 + "x9Q" * 9

PLAIN = {
    **{"mlm_token_prob": 0.15, "token_embedding": "learned", "monitor_key": "val/loss"},
    **{"token_weighting": "inverse_frequency", "drop_token": 0.1, "use_auth_token": True},
    **{"think_token": "<think>", "pad_token": "[PAD]", "pooling_token": "last", "token": 7},
    **{"additional_special_tokens": ["<|im_start|>", "<|im_end|>"], "eos_token": "endoftext"},
    **{"key": "input_ids", "state_dict_key": "model_ema", "metric_key": "eval/top1_acc@5"},
    **{"first_stage_key": "jpg", "rng_key": [0, 42], "sort_key": "createdAt", "num_key": 4},
    **{"forward_pass": "fused_attention", "pass_at_k": [1, 10], "pat": 5, "bypass": "residual"},
    **{"secret_size": 100, "secret_name": "training-keys", "password_file": "/run/secrets/db"},
    **{"api_key_env": "OPENAI_API_KEY", "auth_type": "kerberos", "secretary": "problem"},
    **{"hf_token": "${oc.env:HF_TOKEN}", "ssh_key": "~/.ssh/id_rsa", "webhook_retries": 3},
    **{"target_modules": ["query", "key", "value"], "columns": ["token", "label", "pos_tag"]},
    **{"token_mixer": {"kind": "attention", "heads": 8}},
    **{"revision": "0123456789abcdef" * 2 + "01234567", "tokenizer": "meta-llama/Llama-3.1-8B"},
    **{"name": "sk-learn-baseline-with-scaling", "data": "abfs://corpus@account.example/c4"},
    **{"repository": "ssh://git@example.com/a.git", "service": "http://auth:8080/health"},
    **{"image": "docker://ubuntu:24.04@sha256:0a1b", "script": "https://example.com/hooks/pre.py"},
    **{"cache_key": "v2-a1b2c3d4", "id_key": "doc_id", "masked_token": "random_word"},
    **{"lambda_secret": 0.5, "num_secrets": 4, "decoder_secret": 2, "n_passwords": 3},
    **{"lang_token": "eng_Latn", "initializer_token": "painting", "task_token": "transcribe"},
    **{"answer_token": "Answer:", "loss_key": "mIoU", "arch_key": "ResNet101", "val_key": "nDCG"},
    **{"data_key": "CIFAR100", "model_key": "Llama-3.1-405B", "file_pat": "train-*.tfrecord"},
    **{"eval_pass": "validation", "opt_pass": "constant-folding", "which_pass": "backward"},
    **{"fields": ["password", "strength"], "caption": "a ring bearer walks down the aisle"},
    **{"compass": "north", "lowpass": "butterworth", "credentials": "/srv/keys/a.json"},
    **{"page": "https://example.com/a?code=en", "setup": "mysql -P 3306 && mkdir -p out"},
    **{"sync": "rsync -a data host:/data", "contact": "mailto:me@example.com"},
    "prompt": "Predict the next token given the key idea. The password is never shown.",
    "launch": "python -u train.py --mlm_token_prob 0.15 --use_auth_token --monitor_key=val_loss",
    "overrides": '{"token_dropout": 0.1, "eos_token": "</s>", "token": 3, "lr": 1}',
    "env": [{"name": "MAX_TOKENS", "value": "4096"}, {"key": "sort_key", "value": "length"}],
}

KEYS = """password db_pass DB_PASSWORD PGPASSWORD dbpass passphrase github_pat id_token jwt token
    hub.token hf_token apiKey WANDB_API_KEY API_KEY_PROD wandb_key client_secret refresh_token auth
    aws_secret_access_key x-api-key Authorization cookie sentry_dsn webhook_url AccountKey pwd
    sas_token acme_token credentials mqtt_pass es_pass dbpwd rootpw pswd storepass passw
    acme_secret""".split()  # noqa: SIM905

FORMS = [
    f"-----BEGIN RSA PRIVATE {'KEY'}-----\n{FAKE}\n{FAKE}\n-----END RSA PRIVATE KEY-----",
    f"-----BEGIN OPENSSH PRIVATE {'KEY'}-----\n{FAKE}",
    *(prefix + FAKE for prefix in ("hf_", "ghp_", "github_pat_", "sk-proj-", "glpat-", "xoxb-")),
    *(prefix + FAKE for prefix in ("AIza", "ya29.", "nvapi-", "Bearer ", "Basic ")),
    f"eyJ{FAKE}.{FAKE}.{FAKE}",
    f"https://hooks.slack.example/services/T0/B0/{FAKE}",
    f"https://discord.example/api/webhooks/1/{FAKE}",
    f"https://{FAKE}@example.com/a.git",
    f"postgres://me:a@{FAKE}@db/x",
    f"postgres://me:{FAKE}/a@db/x",
    f"https://example.com/a?key={FAKE}&b=1",
    f"https://example.com/a?sv=1&sig={FAKE}",
    f"Endpoint=x;SharedAccessKey={FAKE};Entity=y",
    f"curl -u me:{FAKE} example.com",
    f"wandb login {FAKE} && python train.py",
    f"docker login -u me -p {FAKE} example.com",
    *(f"mysql -u me -p{FAKE}", f"/usr/bin/mariadb -p'a {FAKE}' db", f"redis-cli -a {FAKE} ping"),
    *(repr(["mysql", f"-p{FAKE}"]), repr(["redis-cli", "-h", "db", "-a", FAKE])),
    *(f"me:{FAKE}@tcp(db:3306)/x", f"me:a@{FAKE}@unix(/db)/x", f"me:{FAKE}@db:5432/x"),
    f"https://example.com/api/notify?code={FAKE}==",
    f"<password>{FAKE}</password>",
    f"Cookie: theme=dark; session={FAKE}",
]


@pytest.fixture(autouse=True)
def _nothing_remembered(monkeypatch):
    monkeypatch.setattr(masking, "_remembered", set())
    # Each call scans these, and what they hold outside the test must not matter.
    monkeypatch.setattr(sys, "argv", ["train.py"])
    monkeypatch.setattr(masking, "os", SimpleNamespace(environ={}))


def stored(config):
    masking._remembered.clear()
    return json.dumps(encode_config(config))


def test_plain_settings_survive():
    assert encode_config(PLAIN) == PLAIN
    assert encode_config({"auth": {"kind": "kerberos"}}) == {"auth": {"kind": "kerberos"}}
    for key, value in PLAIN.items():
        text = value if isinstance(value, str) else json.dumps(value)
        for words in ([f"--{key}", text], [f"{key}={text}"], ["--opts", f"model.{key}", text]):
            assert mask_command(words) == words


def places(key, secret):
    words = ["train.py", f"--{key}", secret, "--lr", "0.125"]
    pairs = [{"name": key, "value": secret}, {"name": "lr", "value": "0.125"}]
    backwards = [dict(reversed(pair.items())) for pair in pairs]
    group = {key: secret, "lr": 0.125}
    return [
        *(group, pairs, words, [[key.upper(), secret], 0.125], [*words[:-1], 0.125]),
        {"Key": key, "Value": secret, "lr": 0.125},
        {key: {"value": secret}, "lr": 0.125},
        ["--opts", f"run.{key}" if "_" in key else f"hub.{key}", secret, "lr", "0.125"],
        [f"--{key}={secret}", "0.125"],
        ["--header", f"{key}: {secret}", "0.125"],
        ["bash", "-c", shlex.join(words)],
        *(shlex.join(words), repr(words), repr(group), json.dumps(group), json.dumps(pairs)),
        json.dumps(json.dumps(group)),
        *(json.dumps(backwards), json.dumps(backwards[::-1])),
        json.dumps(dict(zip("ab", backwards, strict=True)), indent=2),
        f"- value: {secret}\n  name: {key}\n- value: 0.125\n  name: lr",
        f"db:\n  {key}: |\n    {secret}\n\n    {secret}\n  lr: 0.125",
        f"{key}: >-\n  {secret}\nlr: 0.125",
        f"{key}={shlex.quote(secret)} python train.py 0.125",
        f"{key}: {secret}\nlr: 0.125",
    ]


@pytest.mark.parametrize("key", KEYS)
def test_a_secret_is_masked_wherever_its_key_is_and_its_neighbour_stays(key):
    chance = random.Random(key)
    secrets = ["hunter" + "2", "not-a-real-one", "Fake pass phrase 1", "Fake;with&marks,1"]
    secrets += [
        "F" + "".join(chance.choices(string.ascii_letters + "019+/", k=n)) for n in (9, 400)
    ]
    # An unknown issuer's token is judged by its first word, and this one's is short and plain.
    for secret in [s for s in secrets if key != "acme_token" or " " not in s]:
        for place in places(key, secret):
            text = stored({"setting": place})
            assert secret[:5] not in text, place
            assert secret[-5:] not in text, place
            assert "0.125" in text, place


@pytest.mark.parametrize("text", FORMS)
def test_a_secret_is_known_by_its_form(text):
    for place in (text, [text], f"failed with {text!r}", text.encode(), {text: 1}):
        assert FAKE not in stored({"note": place})


def test_doubtful_keys_are_judged_by_their_values():
    for key in ("acme_key", "key", "token_for_upload", "tokens", "secret_id", "eos_token"):
        assert encode_config({key: FAKE}) == {key: "***"}
    assert encode_config({"wandb": {"key": "abc"}, "data": {"key": "abc"}}) == {
        "wandb": {"key": "***"},
        "data": {"key": "abc"},
    }
    assert encode_config({"db_pass": 1234, "second_pass": 1234}) == {
        "db_pass": "***",
        "second_pass": 1234,
    }


@pytest.mark.parametrize("key", ["mqtt_pass", "es_pass", "storepass", "rootpw", "password"])
@pytest.mark.parametrize("words", [["plain"], ["not", "a", "real", "one"], ["/Not/real"]])
def test_a_password_may_be_made_of_words(key, words):
    assert encode_config({key: "_".join(words)}) == {key: "***"}


def test_a_commands_own_password_option_is_masked():
    assert mask_command(["/bin/mysql", f"-p{FAKE}", "db"]) == ["/bin/mysql", "-p***", "db"]
    assert mask_command(["redis-cli", "-p", "6379", "-a", "fake"])[2:] == ["6379", "-a", "***"]
    remote = ["sshpass", "-p", "fake", "ssh", "-p", "2222"]
    assert mask_command(remote) == [*remote[:2], "***", *remote[3:]]
    assert mask_text(shlex.join(remote)) == "sshpass -p *** ssh -p 2222"


def test_only_what_looks_like_a_credential_is_masked_elsewhere(tmp_path):
    folder = tmp_path / "exp_20240115_a8f3k2j9"
    folder.mkdir()
    for name in ("PWD", "OLDPWD", "ACME_CREDENTIALS"):
        masking.os.environ[name] = str(folder)
    plain = {"data": f"{folder}/train.bin", "backend": "postgres", "model": "gpt2-medium"}
    hidden = {"db_password": "postgres", "hub_key": "gpt2-medium"}
    assert encode_config(hidden | plain) == dict.fromkeys(hidden, "***") | plain


@pytest.mark.parametrize("alphabet", ["0123456789abcdef", string.ascii_letters + string.digits])
def test_random_strings_look_like_credentials(alphabet):
    chance = random.Random(0)
    strings = ["".join(chance.choices(alphabet, k=20)) for _ in range(5000)]
    assert sum(map(looks_like_credential, strings)) >= 4995


def test_a_known_secret_is_masked_where_nothing_marks_it(monkeypatch):
    masking.os.environ["ACME_API_KEY"] = f"environment{FAKE}"
    monkeypatch.setattr(sys, "argv", ["train.py", "--password", f"command{FAKE}"])
    config = {"a": f"config{FAKE}", "b": f"x command{FAKE}", "api_key": f"config{FAKE}"}
    assert encode_config(config) == {"a": "***", "b": "x ***", "api_key": "***"}
    assert mask_message(f"401 for environment{FAKE}") == "401 for ***"
    assert mask_text("HF_TOKEN is not set") == "HF_TOKEN is not set"


def test_nothing_that_a_job_stores_holds_a_secret(jobs):
    jobs.run(
        """
        import os, subprocess
        run = stepscope.init("a", config={"mlm_token_prob": 0.15})

        class Unreadable:
            def __float__(self):
                raise ValueError("refused " + os.environ["ACME_TOKEN"])

        run.log(loss=Unreadable())
        subprocess.run(["false", "--api-key", "SECRET-3"], check=True)
        """,
        arguments=["--header", "Authorization: Bearer SECRET-1", "--opts", "hub.token", "SECRET-2"],
        ACME_TOKEN=f"SECRET-{FAKE}",
        NCCL_EXTRA="--auth-token SECRET-5",
        status=1,
    )
    text = "".join(f.read_text() for f in (jobs.root / "a").rglob("*") if f.is_file())
    assert "'--api-key', '***'" in text
    assert "SECRET" not in text
