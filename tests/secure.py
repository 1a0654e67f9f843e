"""Gives the tests' broker three more listeners: SASL over TLS, SASL alone, and mutual TLS."""

from types import SimpleNamespace

import trustme
from cryptography.hazmat.primitives import serialization

from agristream.local.kafka import Kafka

USER, PASSWORD, KEY_PASSWORD = "platform", "s3cret-稻", "key-s3cret"
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")


def _pkcs8(certificate, password=None):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    locked = password and serialization.BestAvailableEncryption(password.encode())
    encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(encoding, form, locked or serialization.NoEncryption())


def add_listeners(home):
    (folder := home / "kafka").mkdir()
    authority = trustme.CA()
    server, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("client")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    (folder / "server.pem").write_bytes(_pkcs8(server) + server.cert_chain_pems[0].bytes())
    (folder / "client.key").write_bytes(_pkcs8(client, KEY_PASSWORD))
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")

    ports = {"PLAINTEXT": Kafka(home).choose_port()}
    ports["CONTROLLER"] = Kafka(home).choose_port("controller-port", ports["PLAINTEXT"])
    for name in _PROTOCOLS[1:]:
        while (port := Kafka(home).choose_port(name)) in ports.values():
            (folder / name).unlink()
        ports[name] = port
    listeners = [f"{name}://127.0.0.1:{port}" for name, port in ports.items()]
    modules = "org.apache.kafka.common.security"
    lines = [
        f"listeners={','.join(listeners)}",
        f"advertised.listeners={','.join(listeners)}",
        "listener.security.protocol.map=CONTROLLER:PLAINTEXT,"
        + ",".join(f"{name}:{name}" for name in _PROTOCOLS),
        "ssl.keystore.type=PEM\nssl.keystore.location=server.pem",
        "ssl.truststore.type=PEM\nssl.truststore.location=ca.pem",
        "listener.name.ssl.ssl.client.auth=required",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512",
    ]
    for name in ("sasl_plaintext", "sasl_ssl"):
        escaped = PASSWORD.encode("unicode_escape").decode()
        lines += [
            f"listener.name.{name}.plain.sasl.jaas.config={modules}.plain.PlainLoginModule "
            f'required user_{USER}="{escaped}";',
            f"listener.name.{name}.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule "
            "required;",
        ]
    (folder / "extra.properties").write_text("\n".join(lines))
    addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    return SimpleNamespace(folder=folder, addresses=addresses)
