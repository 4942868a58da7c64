import json
import re
import sys
import zipfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.spatial.distance import pdist

import netgame as ng
from benchmarks.models import top_of_the_list
from netgame.io.node_tables import read_node_labels, read_node_rows
from netgame.models import link_audit, link_stealing, linkthief
from netgame.models.untrained import untrained_scores
from netgame.report.pages import model_page

CLASSES = np.repeat([0, 1, 2], 50)
USERS = [f"u{number}" for number in range(150)]
NETWORK = nx.relabel_nodes(nx.planted_partition_graph(3, 50, 0.2, 0.01, seed=0), USERS.__getitem__)
GRAPH = ng.Graph.from_networkx(NETWORK)
NOISE = np.random.default_rng(0).dirichlet(np.ones(3), 150)
POSTERIORS = pd.DataFrame(0.8 * np.eye(3)[CLASSES] + 0.2 * NOISE, USERS, ["a", "b", "c"])


@pytest.fixture
def audit(netgame):
    GRAPH.to_frame().to_csv("graph.csv", index=False)
    POSTERIORS.sample(frac=1, random_state=0).to_csv("rows.csv", index_label="id")
    return lambda *flags: netgame("model", "audit", "graph.csv", "--out", "audit", *flags)


def test_the_command_finds_a_leak_with_every_method(audit, monkeypatch, short_training):
    monkeypatch.setattr(linkthief, "_ROUNDS", 2)
    monkeypatch.setattr(
        linkthief, "learn_bridges", lambda *sides: [linkthief._nearest(*sides[:2], 3)]
    )
    shadow = ("--shadow", "graph.csv", "--shadow-posteriors", "rows.csv")
    record = audit("--posteriors", "rows.csv", *shadow, "--sample", 1000, "--json").json
    assert record == json.loads(Path("audit/audit.json").read_text())
    for name in ("lsa-0", "lsa-3", "lsa-4", "linkthief", "combined"):
        assert record["estimators"][name]["auc"] > 0.7, name
    assert record["model_free"]["auc"] < 0.65
    assert record["excess"]["auc"] == pytest.approx(
        record["worst"]["auc"] - record["model_free"]["auc"]
    )
    assert record["informed"]["precision_at"]["1000"] > record["chance"]["precision"]
    assert record["worst"]["asr"] > 0.7 > record["model_free"]["asr"]
    page = Path("audit/report.html").read_text()
    assert '<h1 class="alarm">The model gives ties away' in page and "Attack success rate" in page
    older = json.loads(json.dumps(record), object_hook=lambda part: _without(part, "asr"))
    assert "success rate" not in model_page(older)


def _without(record, key):
    return {name: value for name, value in record.items() if name != key}


def test_noise_has_no_excess_though_degrees_find_ties():
    hubs = nx.barabasi_albert_graph(150, 5, seed=0)
    result = ng.audit_model(hubs, posteriors=pd.DataFrame(NOISE), linkthief=False)
    assert result.model_free.auc > 0.6
    intervals = result.excess.to_record()["intervals"]
    assert intervals["auc"][0] == intervals["matched_auc"][0] == 0
    assert not result.leak_found


@pytest.fixture
def untrained_only(monkeypatch):
    """Audits in which common neighbours stand in for every trained method."""

    def methods(evidence, *_):
        ties = evidence.leaked.to_numpy()
        return {}, {"common-neighbours": lambda i, j: (ties @ ties)[i, j]}

    monkeypatch.setattr(link_audit, "_fit_methods", methods)
    return lambda graph, rows, **more: ng.audit_model(graph, embeddings=rows, sample=1000, **more)


def test_a_leak_is_found_where_the_known_ties_leave_no_excess(untrained_only):
    rows = pd.DataFrame(np.eye(5).repeat(20, axis=0))
    result = untrained_only(nx.caveman_graph(5, 20), rows, leak_rate=0.8)
    assert result.excess.auc < 0.01
    assert result.output_alone.auc == 1
    assert result.leak_found


def test_ties_between_opposites_are_found_beside_a_huge_column(untrained_only):
    rows = pd.DataFrame(np.eye(2).repeat(40, axis=0)).assign(size=1e6 * NOISE[:80, 0])
    result = untrained_only(nx.bipartite.random_graph(40, 40, 0.3, seed=0), rows)
    assert result.estimators["lsa-0-reversed"].auc > 0.7
    assert result.leak_found


@pytest.mark.parametrize("name", ["lookup", "lookup-by-position"])
def test_an_output_that_scores_the_pairs_is_simply_read(untrained_only, name):
    network = nx.gnp_random_graph(100, 0.05, seed=0)
    order = np.random.default_rng(0).permutation(100)
    rows = nx.to_pandas_adjacency(network).iloc[order]
    if name == "lookup-by-position":
        rows = rows[order].add_prefix("z")
    result = untrained_only(network, rows)
    assert result.estimators[name].auc == 1
    assert result.leak_found


def test_rows_too_wide_to_train_on_are_refused(monkeypatch):
    monkeypatch.setenv("NETGAME_MEMORY_GB", "1")
    with pytest.raises(ng.InputError, match="2,000 columns"):
        ng.audit_model(GRAPH, embeddings=pd.DataFrame(np.ones((150, 2000)), USERS))


def test_row_numbers_never_pass_for_ids():
    network = nx.gnp_random_graph(150, 0.1, seed=0)
    with pytest.raises(ng.InputError, match="without ids"):
        ng.audit_model(network, posteriors=NOISE)
    with pytest.raises(ng.InputError, match="Make it the index"):
        ng.audit_model(network, embeddings=pd.DataFrame(NOISE).assign(node=range(149, -1, -1)))


def test_methods_see_the_same_whatever_the_hidden_ties_are(monkeypatch, short_training):
    split, seen = link_audit.split_ties(GRAPH, 0.3, 1000, np.random.default_rng(0)), []
    monkeypatch.setattr(link_audit, "split_ties", lambda *_: split)
    for graph in (GRAPH, split[0]):
        record = ng.audit_model(graph, posteriors=POSTERIORS, linkthief=False).to_record()
        # Precision is left out: on all pairs it counts the hidden ties too, as it should.
        figures = "auc", "asr", "average_precision", "matched_auc", "recall_at"
        seen.append(
            {name: [one[key] for key in figures] for name, one in record["estimators"].items()}
        )
    assert len(seen[0]) > 3 and seen[0] == seen[1]


def test_the_gcn_learns_the_classes_and_leaks(audit, short_training):
    labels = pd.DataFrame({"age": 1, "kind": np.array(["x", "y", "z"])[CLASSES], "id": USERS})
    labels.to_csv("labels.csv", index=False)
    lists = {user: [n, 200 + n % 7][: 1 + n % 2] for n, user in enumerate(USERS)}
    Path("features.json").write_text(json.dumps(lists))
    flags = ("--labels", "labels.csv", "--features", "features.json", "--no-linkthief", "--json")
    assert "--columns USER,LABEL" in audit(*flags).err
    record = audit(*flags, "--columns", "id,kind", "--sample", 1000).json
    assert record["accuracy"] > 0.85
    assert record["leak_found"]
    assert set(record["skipped"]) == {"lsa-4", "linkthief"}


def test_bare_rows_need_their_ids(audit, short_training):
    np.save("rows.npy", 1e6 * POSTERIORS.to_numpy() - 5)
    Path("ids.txt").write_text("\n".join(USERS))
    flags = ("--embeddings", "rows.npy", "--no-linkthief", "--sample", 1000)
    assert "Give --ids" in audit(*flags).err
    assert "share 0 user ids" in audit(*flags, "--positional").err
    assert "gives ties away" in audit(*flags, "--ids", "ids.txt").out
    with pytest.raises(ng.InputError, match="without ids"):
        ng.audit_model(GRAPH, posteriors=NOISE)


def test_the_id_column_may_come_last(tmp_path):
    (tmp_path / "rows.csv").write_text("student,teacher,id\n0.25,0.75,7\n0.5,0.5,8\n")
    assert read_node_rows(tmp_path / "rows.csv").to_frame().loc["7"].tolist() == [0.25, 0.75]
    (tmp_path / "labels.csv").write_text("label,node\nx,7\ny,8\nx,9\n")
    assert read_node_labels(tmp_path / "labels.csv").to_frame().x.to_dict() == {
        "7": 1,
        "8": 0,
        "9": 1,
    }


def test_files_without_ids_are_read_as_bare(tmp_path):
    np.savetxt(tmp_path / "rows.csv", NOISE, delimiter=",")
    rows = read_node_rows(tmp_path / "rows.csv")
    assert rows.positional
    np.testing.assert_allclose(rows.values, NOISE)
    savemat(tmp_path / "all.mat", {"group": np.eye(3)[CLASSES], "attrb": NOISE})
    assert (read_node_labels(f"{tmp_path}/all.mat:group").values.argmax(axis=1) == CLASSES).all()


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (POSTERIORS[1:], (), "no row for 1 of the graph's 150 users: 'u0'"),
        (POSTERIORS.replace(POSTERIORS.a["u3"], np.nan), (), "line 5, column 'a'"),
        (POSTERIORS * 2, (), "--embeddings"),
        (POSTERIORS, ("--embeddings", "rows.csv"), "exactly one"),
        (POSTERIORS, ("--shadow", "graph.csv"), "--shadow-posteriors"),
        (POSTERIORS, ("--shadow-posteriors", "rows.csv"), "--shadow-posteriors needs its graph"),
        (POSTERIORS, ("--leak-rate", 1), "below 1"),
        (POSTERIORS, ("--leak-rate", 0.001), "Change --leak-rate"),
    ],
)
def test_bad_input_is_refused(audit, rows, flags, message):
    rows.to_csv("bad.csv", index_label="id", na_rep="NaN")
    outcome = audit("--posteriors", "bad.csv", *flags)
    assert outcome.code == 2
    assert message in outcome.err
    assert not Path("audit").exists()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"labels": CLASSES}, "exactly one of posteriors, embeddings and labels"),
        ({"shadow": GRAPH}, "exactly one of shadow_posteriors, shadow_embeddings and"),
        ({"shadow_labels": CLASSES}, "shadow_labels needs its graph. Give shadow too"),
        ({"shadow": GRAPH, "shadow_posteriors": 2 * POSTERIORS}, "as shadow_embeddings"),
        ({"bridges": "all"}, "learned, nearest, random, none"),
    ],
)
def test_in_python_a_refusal_names_the_keyword(more, message):
    with pytest.raises(ng.InputError, match=message):
        ng.audit_model(GRAPH, posteriors=POSTERIORS, sample=1000, **more)


def test_no_module_imports_optax_as_it_loads():
    for file in Path(link_audit.__file__).parent.glob("*.py"):
        assert not re.search(r"^(import|from) optax", file.read_text("utf-8"), re.MULTILINE), file


def test_a_missing_extra_says_how_to_install_it(audit, monkeypatch):
    monkeypatch.setitem(sys.modules, "optax", None)
    outcome = audit("--posteriors", "rows.csv")
    assert outcome.code == 2
    assert ".[gnn]" in outcome.err


def test_arnetminer_predictions_leak(data, monkeypatch):
    def lsa3(evidence, *_):
        baselines = link_stealing.model_free_scores(evidence.leaked, evidence.training, 0)
        return {"lsa-3": link_stealing.fit_lsa3(evidence)}, baselines

    monkeypatch.setattr(link_audit, "_fit_methods", lsa3)
    file = data / "arnetminer" / "dblpv7.mat"
    model = {
        "labels": read_node_labels(f"{file}:group"),
        "features": read_node_rows(f"{file}:attrb"),
    }
    result = ng.audit_model(
        ng.read_graph(file), **model, leak_rate=0.1, linkthief=False, sample=10_000
    )
    assert result.estimators["lsa-3"].auc >= 0.85
    assert result.leak_found


def test_a_model_has_a_grade_and_a_gate(untrained_only):
    ties = GRAPH.to_numpy()
    telling = pd.DataFrame(ties + 3 * np.eye(150), GRAPH.users)
    leaky = untrained_only(GRAPH, telling.add_prefix("c"), max_precision=0.5)
    assert (leaky.grade, leaky.gate.outcome) == ("severe", "failed")
    assert "Over your limit" in leaky.verdict and "Over your limit" in model_page(leaky.to_record())
    noise = untrained_only(nx.caveman_graph(15, 10), pd.DataFrame(NOISE), max_precision=0.2)
    assert noise.model_free.precision > 0.4  # which is no fault of the model's
    assert (noise.grade, noise.gate.outcome) == ("none", "passed")


def test_without_linkthief_the_gate_exits_5(audit, untrained_only):
    flags = "--posteriors", "rows.csv", "--no-linkthief", "--sample", 1000, "--max-precision"
    assert [audit(*flags, limit).code for limit in (0.01, 1)] == [4, 5]
    assert json.loads(Path("audit/audit.json").read_text())["gate"]["outcome"] == "inconclusive"


def test_a_leak_of_a_few_ties_shows_though_the_non_ties_are_a_sample(untrained_only):
    graph, rows = (
        nx.gnm_random_graph(1500, 4500, seed=0),
        np.random.default_rng(0).normal(size=(1500, 16)),
    )
    assert untrained_only(graph, pd.DataFrame(rows), max_precision=0.1).gate.passed
    for first, second in list(nx.maximal_matching(graph))[:30]:
        rows[first] = rows[second]
    leaky = untrained_only(graph, pd.DataFrame(rows), max_precision=0.1)
    assert (leaky.grade, leaky.gate.outcome) == ("severe", "failed")


class Tensor:
    """Stands in for PyTorch's, which NumPy cannot read with a gradient, on a GPU or in bfloat16."""

    def __init__(self, values, obstacles=("gradient", "gpu", "bfloat16")):
        self.values, self.obstacles = values, set(obstacles)

    def detach(self):
        return Tensor(self.values, self.obstacles - {"gradient"})

    def cpu(self):
        return Tensor(self.values, self.obstacles - {"gpu"})

    def float(self):
        return Tensor(self.values, self.obstacles - {"bfloat16"})

    def is_floating_point(self):
        return self.values.dtype.kind == "f"

    def element_size(self):
        return 2 if "bfloat16" in self.obstacles else 8

    def numpy(self):
        if self.obstacles:
            raise TypeError(f"can't convert a tensor with {self.obstacles} to numpy")
        return self.values

    __array__ = numpy


# Each tie in both directions and a self-loop, as PyTorch Geometric holds them. Node 149 has no tie.
TIES = nx.to_numpy_array(NETWORK) * np.outer(np.arange(150) < 149, np.arange(150) < 149)
EDGE_INDEX = np.c_[np.array(TIES.nonzero()), [3, 3]]


def test_tensors_and_an_edge_index_give_what_matrices_give(untrained_only):
    rows = POSTERIORS.to_numpy()
    expected = untrained_only(TIES, rows).to_record()
    assert untrained_only(Tensor(EDGE_INDEX, ["gpu"]), Tensor(rows)).to_record() == expected
    assert expected["users"] == 150 and "torch" not in sys.modules
    for graph, table, message in [
        (EDGE_INDEX + 2, rows, "names the node 150, and the embeddings have 150 rows"),
        (EDGE_INDEX.T, rows, "transpose it"),
        (EDGE_INDEX, Tensor(rows, ["sparse layout"]), "Give a dense tensor"),
    ]:
        with pytest.raises(ng.InputError, match=message):
            untrained_only(graph, table)


def test_saved_arrays_are_read_and_the_audit_ends_with_what_to_do(netgame, untrained_only):
    np.savez("model.npz", edge_index=EDGE_INDEX.astype(float), z=POSTERIORS.to_numpy())
    start = "model", "audit", "model.npz:edge_index", "--sample", 1000, "--out", "audit"
    outcome = netgame(*start, "--embeddings", "model.npz:z")
    record = json.loads(Path("audit/audit.json").read_text())
    assert record["users"] == 150 and "Do not publish" in record["next_steps"][0]
    assert outcome.out.strip().endswith(record["next_steps"][-1])
    assert record["next_steps"][-1] in Path("audit/report.html").read_text()
    assert "It holds 'edge_index', 'z'" in netgame(*start, "--embeddings", "model.npz").err
    np.savez("objects.npz", z=np.array([{}], object))
    assert "never loads" in netgame(*start, "--embeddings", "objects.npz").err
    with zipfile.ZipFile("z.bin", "w") as archive:  # as torch.save lays it out
        archive.writestr("z/data.pkl", b"\x80\x02")
    assert 'numpy.save("z.npy"' in netgame(*start, "--embeddings", "z.bin").err


@pytest.mark.parametrize("kind", ["smoothed", "hubs are long", "classes", "one probability"])
def test_the_top_of_the_list_is_as_precise_as_a_plain_dot_product(untrained_only, kind):
    ties = nx.to_numpy_array(nx.powerlaw_cluster_graph(300, 4, 0.5, seed=0))
    smoothed = (ties + np.eye(300)) @ np.random.default_rng(0).normal(size=(300, 24))
    rows = {
        "smoothed": smoothed,
        "hubs are long": ties @ smoothed,
        "classes": np.eye(24)[smoothed.argmax(axis=1)],
        "one probability": ties.mean(axis=1, keepdims=True) ** 0.5,
    }[kind]
    given = {"posteriors" if kind in ("classes", "one probability") else "embeddings": rows}
    result = ng.audit_model(ties, **given, sample=1000)
    upper = np.triu_indices(300, 1)
    scores, is_tie = (rows @ rows.T)[upper], ties[upper]
    for count, precision in result.estimators["inner-product"].precision_at.items():
        last = np.sort(scores)[-count]  # pairs that equal it share the places that are left
        above, level = is_tie[scores > last], is_tie[scores == last]
        plain = (above.sum() + (count - len(above)) * level.mean()) / count
        assert precision == pytest.approx(plain)
        assert (
            min(result.output_alone.precision_at[count], result.worst.precision_at[count])
            >= precision
        )


def test_on_airports_no_kind_of_output_is_below_a_plain_dot_product(data, monkeypatch):
    monkeypatch.setattr(top_of_the_list, "_GRAPHS", ["airports/europe-airports.edgelist"])
    figures = list(top_of_the_list.run(data))
    assert len(figures) == 8 and all(one.value >= one.at_least for one in figures)


def test_each_untrained_method_ranks_as_its_distance_does():
    rows, (i, j) = np.random.default_rng(0).normal(3, size=(20, 5)), np.triu_indices(20, 1)
    methods = untrained_scores(rows)
    distances = {"lsa-0": "correlation", "lsa-0-cosine": "cosine", "lsa-0-euclidean": "euclidean"}
    for name, distance in distances.items():
        assert (np.argsort(-methods[name](i, j)) == np.argsort(pdist(rows, distance))).all()


def test_on_a_large_graph_the_inner_product_is_still_searched(untrained_only, monkeypatch):
    monkeypatch.setattr("netgame.models.untrained._MANY_USERS", 100)
    result = untrained_only(TIES, TIES[:, :100], max_precision=0.05)
    assert result.to_record()["searched"]["methods"] == ["lsa-0-centred", "inner-product"]
    assert result.gate.precision == result.output_alone.precision
