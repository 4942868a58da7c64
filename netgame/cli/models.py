"""`netgame model`: the commands for published graph models."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from netgame.cli.console import confirm_spending, progress_bars, show_result
from netgame.cli.flags import Json, MaxPrecision, Seed, enforce, path_option, refuse_flags
from netgame.cli.reading import Decimal, Flags, GraphFlags, with_ids, with_reading_flags
from netgame.cli.release_text import describe_card
from netgame.feedback import log

if TYPE_CHECKING:
    from netgame.models.encoder import Encoder
    from netgame.models.pretraining_settings import Pretraining

model = typer.Typer(no_args_is_help=True, help="Measure and reduce what a graph model leaks.")

# The panels of --help.
_MORE = "More options"
_SHADOW = "A shadow graph that the attacker knows"
_TABLES = "Reading a table (only if a message asks)"
_SIZES = "Sizes (those of --sizes paper are in brackets)"
_OPERATOR = "Settings of the operator"
_FORMAL = "For edgerand and lapgraph"

_METHODS = (
    "The training method: operator; one of its ablations no-keeping, "
    "uniform-removal, no-operator and no-variance; or a baseline: gcc, edgerand, "
    "lapgraph, gal-w or gal-tv."
)


def _flag(text: str, panel: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


def _file(text: str, panel: str) -> Any:
    return _flag(text, panel, metavar="FILE")


def _setting(text: str, default: object, panel: str | None = None) -> Any:
    """A field of `Pretraining`. The library owns its default, which is only shown here."""
    return typer.Option(help=text, show_default=str(default), rich_help_panel=panel)


GraphFile = Annotated[Path, typer.Argument(metavar="GRAPH", help="The ties; weights are ignored.")]
LabelColumns = Annotated[
    str | None,
    _flag("The labels' columns, by name or position from 1.", _TABLES, metavar="USER,LABEL"),
]


@model.command()
@with_reading_flags
def audit(
    truth: Annotated[
        Path, typer.Argument(metavar="GRAPH", help="The true ties, or an edge_index.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Folder for report.html and audit.json.")
    ],
    posteriors: Annotated[
        Path | None, path_option("A row for each user: the id, then class probabilities.")
    ] = None,
    embeddings: Annotated[
        Path | None, path_option("A row for each user: the id, then any other model output.")
    ] = None,
    labels: Annotated[
        Path | None, path_option("Users' classes, to train a small GCN and audit.")
    ] = None,
    max_precision: MaxPrecision = None,
    leak_rate: Annotated[float, typer.Option(help="Share of the ties the attacker knows.")] = 0.3,
    features: Annotated[
        Path | None, _file("The GCN's input with --labels; by default degree bins.", _MORE)
    ] = None,
    linkthief: Annotated[
        bool, _flag("Whether to run LinkThief, the slowest attack.", _MORE)
    ] = True,
    sample: Annotated[int, _flag("The most untied pairs to test on.", _MORE)] = 50_000,
    shadow: Annotated[
        Path | None, _file("A similar graph that the attacker knows in full.", _SHADOW)
    ] = None,
    shadow_posteriors: Annotated[Path | None, _file("As --posteriors.", _SHADOW)] = None,
    shadow_embeddings: Annotated[Path | None, _file("As --embeddings.", _SHADOW)] = None,
    shadow_labels: Annotated[Path | None, _file("As --labels.", _SHADOW)] = None,
    shadow_features: Annotated[Path | None, _file("As --features.", _SHADOW)] = None,
    ids: Annotated[
        Path | None,
        _file("The user ids of a matrix that has none, in the order of its rows.", _TABLES),
    ] = None,
    positional: Annotated[
        bool, _flag("Take a matrix's row numbers, from 0, as user ids.", _TABLES, "--positional")
    ] = False,
    columns: LabelColumns = None,
    header: Annotated[
        bool | None, _flag("Whether the tables have a header.", _TABLES, "--header/--no-header")
    ] = None,
    decimal: Annotated[Decimal, _flag("The tables' decimal mark.", _TABLES)] = None,
    seed: Seed = 0,
    as_json: Json = False,
    *,
    graph: GraphFlags,
) -> None:
    """Measure how many ties an attacker could guess from a model's predictions or embeddings.

    Every result stands beside the best guess that needs no model.

    \b
    Examples:
      netgame model audit friends.csv --posteriors predictions.csv --out audit
      netgame model audit edge_index.npy --embeddings z.npy --out audit
      netgame model audit friends.csv --labels classes.csv --features features.csv \\
        --shadow other.csv --shadow-posteriors other-predictions.csv --out audit
    """
    from netgame.io.node_tables import read_node_labels, read_node_rows
    from netgame.models.link_audit import audit_model
    from netgame.models.target_model import is_edge_index
    from netgame.report.folders import check_report_output, write_audit

    if labels is None and shadow_labels is None:
        refuse_flags("without --labels", columns=columns)
    own = {"graph": truth, "posteriors": posteriors, "embeddings": embeddings}
    own |= {"labels": labels, "features": features}
    other = {"shadow": shadow, "shadow_labels": shadow_labels, "shadow_features": shadow_features}
    other |= {"shadow_posteriors": shadow_posteriors, "shadow_embeddings": shadow_embeddings}
    check_report_output("audit", out, *own.values(), *other.values(), ids)

    def read(name: str, path: Path | None) -> Any:
        if path is None:
            return None
        if name.endswith("labels"):
            return read_node_labels(path, columns=columns, header=header)
        if name in ("graph", "shadow"):
            return graph.read(path)
        return read_node_rows(path, header=header, decimal=decimal)

    ties, *rows = tables = [read(*named) for named in own.items()]
    is_numbered = is_edge_index(ties) and all(one is None or one.positional for one in rows)
    if ids or not is_numbered:
        tables = with_ids(tables, ids, positional)
    inputs = dict(zip(own, tables, strict=True)) | {name: read(name, other[name]) for name in other}
    with progress_bars() as progress:
        result = audit_model(
            **inputs,
            max_precision=max_precision,
            leak_rate=leak_rate,
            linkthief=linkthief,
            sample=sample,
            seed=seed,
            progress=progress,
        )
    record = write_audit(result, out)
    show_result(as_json, record, _describe_model_audit(record, out))
    enforce(result.gate)


def _describe_model_audit(record: dict[str, Any], out: Path) -> str:
    ranked = sorted(record["estimators"].items(), key=lambda row: -row[1]["auc"])
    titles = {name: f"{name} (no model)" for name in record["baselines"]}
    rows = [(titles.get(name, name), one) for name, one in ranked]
    rows += [("worst case", record["worst"]), ("best without the model", record["model_free"])]
    rows += [("excess", record["excess"]), ("output alone", record["output_alone"])]
    top = f"top {record['guesses']:,}"
    lines = [record["verdict"], "", f"{'':28}    AUC  degree-matched  avg. precision    ASR  {top}"]
    for name, one in rows:
        numbers = f"{one['auc']:.3f}  {one['matched_auc']:14.3f}  {one['average_precision']:14.3f}"
        lines.append(f"{name:28}  {numbers}  {one['asr']:.3f}  {one['precision']:{len(top)}.3f}")
    ranges = record["excess"]["intervals"]
    uniform, matched = ("{:.3f} to {:.3f}".format(*ranges[key]) for key in ("auc", "matched_auc"))
    lines += ["", f"95% interval of the excess AUC: {uniform}; degree-matched, {matched}."]
    lines += ["ASR is the attack success rate: accuracy on as many non-ties as ties."]
    lines += [f"Not run: {name}. {reason}" for name, reason in record["skipped"].items()]
    lines += [f"Wrote {out / 'report.html'} and audit.json. Both are confidential."]
    lines += ["", "What to do next:", *(f"- {step}" for step in record["next_steps"])]
    return "\n".join(lines)


@dataclass(frozen=True)
class PretrainingFlags(Flags):
    """The fields of `Pretraining`, and the set of sizes that they start from."""

    method: Annotated[str | None, _setting(_METHODS, "operator")] = None
    seed: Annotated[int | None, _setting("Seed of the training, never of the noise.", 0)] = None
    epsilon: Annotated[float | None, _flag("The epsilon of edge-DP.", _FORMAL)] = None
    sizes: Annotated[
        Literal["small", "paper"] | None,
        _setting("The defaults of the flags below.", "small", _SIZES),
    ] = None
    steps: Annotated[int | None, _setting("Training steps (132).", 300, _SIZES)] = None
    batch: Annotated[int | None, _setting("Users in a batch (128).", 64, _SIZES)] = None
    view_size: Annotated[int | None, _setting("Users in a subgraph, at most (64).", 32, _SIZES)] = (
        None
    )
    width: Annotated[int | None, _setting("Embedding dimension (64).", 32, _SIZES)] = None
    rounds: Annotated[int | None, _setting("Message-passing layers (4).", 3, _SIZES)] = None
    eigenvectors: Annotated[int | None, _setting("GCC's positional features (32).", 0, _SIZES)] = (
        None
    )
    removal: Annotated[
        float | None, _setting("Share of ties drawn for removal.", 0.3, _OPERATOR)
    ] = None
    keeping: Annotated[
        float | None, _setting("Share drawn to be kept regardless.", 0.2, _OPERATOR)
    ] = None
    variance_weight: Annotated[
        float | None, _setting("Weight of the variance loss.", 0.1, _OPERATOR)
    ] = None
    environments: Annotated[int | None, _setting("Environments in that loss.", 3, _OPERATOR)] = None

    def settings(self) -> "Pretraining":
        """The settings, checked."""
        from netgame.models.pretraining_settings import PAPER_SIZES, Pretraining

        given = {key: one for key, one in asdict(self).items() if one is not None}
        start: dict[str, Any] = PAPER_SIZES if given.pop("sizes", None) == "paper" else {}
        return Pretraining(**start | given)


@model.command()
@with_reading_flags
def pretrain(
    source: GraphFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the encoder and its card go.")],
    users: Annotated[Path | None, _file("The public user ids, one a line.", _FORMAL)] = None,
    ids_are_public: Annotated[
        bool, _flag("Declare that every id in the graph is public.", _FORMAL, "--ids-are-public")
    ] = False,
    ledger: Annotated[
        Path | None, _file("The ledger whose privacy budget is charged.", _FORMAL)
    ] = None,
    label: Annotated[
        str | None,
        _flag("The charge's name in the ledger. It is not published.", _FORMAL, metavar="TEXT"),
    ] = None,
    as_json: Json = False,
    *,
    flags: PretrainingFlags,
    graph: GraphFlags,
) -> None:
    """Pre-train an encoder to publish. Only edgerand and lapgraph carry a guarantee.

    \b
    Examples:
      netgame model pretrain friends.csv --out encoder
      netgame model pretrain friends.csv --method lapgraph --epsilon 5 \\
        --users users.txt --ledger budget.json --out private-encoder
    """
    from netgame.io.ids import read_ids
    from netgame.models.encoder_folder import train_into
    from netgame.models.pretraining import pretrain_encoder
    from netgame.privacy.ledger import Ledger
    from netgame.privacy.reading import reading_for
    from netgame.privacy.request import mismatch

    settings = flags.settings()

    def train() -> "Encoder":
        how = reading_for("graph", settings.mechanism, "graph") if settings.is_formal else {}
        ties = graph.read(source, **how)
        listed = read_ids(users, keep_order=True) if users else None
        if listed is not None and settings.is_formal and (found := mismatch(ties, listed, None)):
            log.warning(found)
            confirm_spending()
        with progress_bars() as progress:
            return pretrain_encoder(
                ties,
                settings,
                users=listed,
                ids_are_public=ids_are_public,
                ledger=Ledger(ledger) if ledger else None,
                label=label,
                progress=progress,
            )

    card = train_into(out, train, settings.architecture, source, users, ledger)
    show_result(as_json, card.to_record(), describe_card(card, out))


@model.command()
@with_reading_flags
def embed(
    encoder: Annotated[Path, typer.Argument(metavar="ENCODER", help="A folder from pretrain.")],
    source: GraphFile,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The file for the embeddings, a row for each user.")
    ],
    seed: Seed = 0,
    as_json: Json = False,
    *,
    graph: GraphFlags,
) -> None:
    """Embed every user of a graph with a pre-trained encoder.

    \b
    Example:
      netgame model embed encoder friends.csv --out embeddings.csv
    """
    from netgame.io.saving import check_output
    from netgame.io.write import check_suffix, write_actions
    from netgame.models.encoder_folder import ENCODER_FILES, read_encoder

    check_suffix(out, ".npy")
    check_output(out, source, *(encoder / name for name in ENCODER_FILES))
    network, ties = read_encoder(encoder), graph.read(source)
    with progress_bars() as progress:
        table = network.embed(ties, seed=seed, progress=progress)
        write_actions(table, out, progress=progress)
    users, width = table.shape
    text = (
        f"Wrote {out}: {width} numbers for each of {users:,} users. They are computed from the "
        f"ties in {source}, which the encoder's card does not protect: check them with netgame "
        "model audit before publishing."
    )
    show_result(as_json, {"users": users, "width": width}, text)


@model.command()
@with_reading_flags
def audit_pretraining(
    source: GraphFile,
    downstream: Annotated[
        Path | None,
        path_option("The graph of whoever uses the encoder; by default a part of GRAPH.", "GRAPH"),
    ] = None,
    labels: Annotated[Path | None, path_option("User and class, for node classification.")] = None,
    protocol: Annotated[
        Literal["strict", "published"],
        typer.Option(help="published uses the paper's split and tests, which count known ties."),
    ] = "strict",
    planted_leak: Annotated[
        bool,
        typer.Option(
            "--planted-leak", help="Check the audit, on an encoder made to memorise ties."
        ),
    ] = False,
    columns: LabelColumns = None,
    as_json: Json = False,
    *,
    flags: PretrainingFlags,
    graph: GraphFlags,
) -> None:
    """Measure what an encoder trained this way gives away, and what it is good for.

    \b
    Examples:
      netgame model audit-pretraining friends.csv --method operator --labels classes.csv
      netgame model audit-pretraining friends.csv --downstream colleagues.csv
    """
    from netgame.io.node_tables import read_node_labels
    from netgame.models.encoder_audit import audit_encoder

    if labels is None:
        refuse_flags("without --labels", columns=columns)
    if planted_leak:
        refuse_flags("with --planted-leak", method=flags.method)
    settings, ties = flags.settings(), graph.read(source)
    own = graph.read(downstream) if downstream else None
    classes = read_node_labels(labels, columns=columns) if labels else None
    with progress_bars() as progress:
        record = audit_encoder(
            ties,
            settings,
            labels=classes,
            downstream=own,
            protocol=protocol,
            planted_leak=planted_leak,
            progress=progress,
        ).to_record()
    show_result(as_json, record, _describe_encoder_audit(record))


def _describe_encoder_audit(record: dict[str, Any]) -> str:
    rows = {"Best guess with the encoder": record["with_encoder"]}
    rows["Best guess without any"] = record["model_free"]
    rows["  excess of the encoder"] = record["excess"]
    for name, figures in record["controls"].items():
        rows[f"Control: {name.replace('_', ' ')}"] = figures
        rows[f"  excess over {name.replace('_', ' ')}"] = record["excess_over_controls"][name]
    lines = [
        record["verdict"],
        "",
        f"{record['method']}: AUC on {record['private_links']:,} private links, with 95% intervals",
        f"{'':37}{'uniform non-ties':24}degree-matched non-ties",
        *(f"{name:37}{_auc(one, 'auc')}  {_auc(one, 'matched_auc')}" for name, one in rows.items()),
    ]
    links, attack = record["link_prediction"], record["published_attack"]
    if attack:
        lines.append(
            f"The paper's attack: AUC {attack['auc']:.3f}. The user already holds "
            f"{attack['already_known']:.0%} of the ties that it tests, and with no encoder reaches "
            f"{attack['own_graph_auc']:.3f}."
        )
    lines.append(
        f"Link prediction, with the tested ties {'left in' if attack else 'hidden'}: micro-F1 "
        f"{links['micro_f1']:.3f}, AUC {links['auc']:.3f} (degrees alone: "
        f"{links['degree_product_f1']:.3f} and {links['degree_product_auc']:.3f})."
    )
    if nodes := record["node_classification"]:
        lines.append(
            f"Node classification: micro-F1 {nodes['micro_f1']:.3f} "
            f"(always the largest class: {nodes['majority_rate']:.3f})."
        )
    return "\n".join(lines)


def _auc(figures: dict[str, Any], key: str) -> str:
    low, high = figures["intervals"][key]
    return f"{figures[key]:.3f} ({low:.3f} to {high:.3f})"
