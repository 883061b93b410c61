"""The chart against a real kube-apiserver. Nothing schedules its pods: test_containers.py runs their processes."""

import contextlib
import secrets
import ssl
import subprocess

import httpx
import pytest
import yaml

from swarm.runtime import worker
from tests.deploy import certificates
from tests.deploy.tools import EVERYTHING, helm, pod_templates, program, render
from tests.support.waiting import free_port, until

LEAST = {"image": "roach-swarm:test"}
# Only their names: the operators' own schemas are not ours to carry.
CUSTOM_KINDS = [
    ("keda.sh", "v1alpha1", "ScaledObject"),
    ("monitoring.coreos.com", "v1", "ServiceMonitor"),
    ("monitoring.coreos.com", "v1", "PrometheusRule"),
]


@contextlib.contextmanager
def running(folder, name, **flags):
    arguments = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
    with (folder / f"{name}.log").open("w") as log:
        process = subprocess.Popen([program("kubernetes", name), *arguments], stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder, token, port = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex(), free_port()
    certificates.write(folder, certificates.Authority().issue("api") | {"tokens": f"{token},me,me,system:masters"})
    etcd, peer, server = (
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
        f"https://127.0.0.1:{port}",
    )
    trust = ssl.create_default_context(cafile=folder / "ca.crt")
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with (
        running(
            folder,
            "etcd",
            data_dir=folder / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
        ),
        running(
            folder,
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            secure_port=port,
            tls_cert_file=folder / "tls.crt",
            tls_private_key_file=folder / "tls.key",
            token_auth_file=folder / "tokens",
            authorization_mode="RBAC",
            service_account_issuer=server,
            service_account_key_file=folder / "tls.key",
            service_account_signing_key_file=folder / "tls.key",
            service_cluster_ip_range="10.96.0.0/24",
        ) as process,
        httpx.Client(
            base_url=server, verify=trust, headers={"Authorization": f"Bearer {token}"}, timeout=30, trust_env=False
        ) as client,
    ):

        def answers(path):
            assert process.poll() is None, (folder / "kube-apiserver.log").read_text()[-2000:]
            with contextlib.suppress(httpx.TransportError):
                return client.get(path).is_success

        until(lambda: answers("/readyz"))
        for group, version, kind in CUSTOM_KINDS:
            plural = f"{kind.lower()}s"
            anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
            versions = [{"name": version, "served": True, "storage": True, "schema": anything}]
            spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
            definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec | {"versions": versions}}
            client.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=definition).raise_for_status()
            until(lambda: answers(f"/apis/{group}/{version}/{plural}"))  # noqa: B023
        restricted = {"name": "agents", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        client.post("/api/v1/namespaces", json={"metadata": restricted}).raise_for_status()
        client.post("/api/v1/namespaces/agents/serviceaccounts", json={"metadata": {"name": "default"}})
        client.helm_env = {
            "HOME": str(folder),
            "HELM_KUBEAPISERVER": server,
            "HELM_KUBETOKEN": token,
            "HELM_KUBECAFILE": str(folder / "ca.crt"),
            "HELM_NAMESPACE": "agents",
        }
        yield client


def collection(thing):
    root = "apis" if "/" in thing["apiVersion"] else "api"
    plural = f"{thing['kind'].lower()}s".replace("policys", "policies").replace("ingresss", "ingresses")
    return f"/{root}/{thing['apiVersion']}/namespaces/agents/{plural}"


def objections(api, thing):
    """The server's errors and warnings, unknown fields among them."""
    thing = thing | {"metadata": thing["metadata"] | {"name": "trial"}}
    answer = api.post(collection(thing), json=thing, params={"dryRun": "All", "fieldValidation": "Strict"})
    return answer.headers.get_list("Warning") + ([] if answer.is_success else [answer.json()["message"]])


def as_pod(template):
    return {"apiVersion": "v1", "kind": "Pod"} | template


@pytest.mark.parametrize("values", [LEAST, EVERYTHING], ids=["least", "everything"])
def test_the_server_takes_every_object_and_admits_every_pod_as_restricted(api, values):
    objects = render(values)
    pods = pod_templates(objects)
    pods["ollama"]["spec"]["volumes"].append({"name": "models", "emptyDir": {}})  # its controller adds the claim
    assert pods.keys() >= {"worker", "server", "mcp", "migration", "console", "ollama", "model"}
    for thing in [*objects.values(), *map(as_pod, pods.values())]:
        assert objections(api, thing) == [], yaml.safe_dump(thing["metadata"])


def test_the_server_would_have_objected(api):
    pod = as_pod(pod_templates(render(LEAST))["worker"])
    assert "unknown field" in objections(api, pod | {"spec": pod["spec"] | {"gracePeriod": 1}})[0]
    pod["spec"]["securityContext"]["runAsUser"] = 0
    assert "PodSecurity" in objections(api, pod)[0]


def test_helm_installs_and_upgrades_it(api):
    helm("install", "swarm", "--no-hooks", values=LEAST, env=api.helm_env)
    scalers = "/apis/autoscaling/v2/namespaces/agents/horizontalpodautoscalers"
    [scaler] = api.get(scalers).json()["items"]
    assert scaler["metadata"]["annotations"]["validations.keda.sh/hpa-ownership"] == "false"
    console = "/apis/apps/v1/namespaces/agents/deployments/swarm-console/scale"
    assert not api.get(console).json()["spec"].get("replicas")
    api.put(console, json=api.get(console).json() | {"spec": {"replicas": 1}}).raise_for_status()  # as if still in use
    helm("upgrade", "swarm", "--no-hooks", values=EVERYTHING | {"image": "roach-swarm:next"}, env=api.helm_env)
    assert api.get(scalers).json()["items"] == []
    assert api.get("/apis/keda.sh/v1alpha1/namespaces/agents/scaledobjects/swarm-worker").is_success
    workers = api.get("/apis/apps/v1/namespaces/agents/deployments/swarm-worker").json()
    assert workers["spec"]["template"]["spec"]["containers"][0]["image"] == "roach-swarm:next"


def test_services_budgets_and_spreading_select_their_own_pods():
    objects = render(EVERYTHING)
    pods = pod_templates(objects)

    def selected(labels):
        return [name for name, pod in pods.items() if labels.items() <= pod["metadata"]["labels"].items()]

    for name in ("server", "mcp", "ollama", "outside"):
        service = objects["Service", name]["spec"]
        assert selected(service["selector"]) == [name]
        [port] = pods[name]["spec"]["containers"][0]["ports"]
        assert service["ports"] == [{"name": "http", "port": port["containerPort"], "targetPort": port["name"]}]
    for name in ("worker", "server", "mcp"):
        assert selected(objects["PodDisruptionBudget", name]["spec"]["selector"]["matchLabels"]) == [name]
        zones = pods[name]["spec"]["topologySpreadConstraints"][0]
        assert zones["topologyKey"] == "topology.kubernetes.io/zone"
        assert selected(zones["labelSelector"]["matchLabels"]) == [name]
    assert selected(objects["NetworkPolicy", "within"]["spec"]["podSelector"]["matchLabels"]) == list(pods)


def test_the_grace_period_follows_the_drain():
    pod = pod_templates(render(LEAST | {"worker": {"drainSeconds": 120}, "env": {"SWARM_DRAIN_SECONDS": 999}}))
    spec = pod["worker"]["spec"]
    assert {"name": "SWARM_DRAIN_SECONDS", "value": "120"} in spec["containers"][0]["env"]
    assert spec["terminationGracePeriodSeconds"] > 120 + 2 * worker.GOODBYE_SECONDS


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"image": ""}, "Set image"),
        ({"workers": {"replicas": 2}}, "workers"),
        ({"worker": {"replicas": 30}}, "maxReplicas"),
        ({"worker": {"autoscaling": {"mode": "keda"}}}, "prometheusUrl"),
        ({"ingress": {"enabled": True, "host": "a.example.com"}, "networkPolicy": {"enabled": False}}, "tlsSecret"),
        ({"monitoring": {"enabled": True}}, "networkPolicy.clients"),
    ],
)
def test_values_that_cannot_work_are_refused_by_name(values, named):
    with pytest.raises(AssertionError, match=named):
        render(LEAST | values)
