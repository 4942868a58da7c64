"""The names that `import netgame` offers. `lazy_loader` reads them from here."""

from . import report as report
from .audit.audit import audit_ties as audit_ties
from .audit.membership import PresenceAudit as PresenceAudit, audit_presence as audit_presence
from .audit.metrics import Figures as Figures
from .audit.result import Audit as Audit
from .audit.return_on_attack import AttackCosts as AttackCosts, return_on_attack as return_on_attack
from .audit.score import Score as Score, score_ties as score_ties
from .audit.synthetic import SyntheticAudit as SyntheticAudit, audit_synthetic as audit_synthetic
from .audit.tradeoff import find_tradeoff as find_tradeoff
from .audit.tradeoff_result import Tradeoff as Tradeoff
from .audit.without_ties import (
    AuditWithoutTies as AuditWithoutTies,
    audit_without_ties as audit_without_ties,
)
from .data.graph import DirectedGraph as DirectedGraph, Graph as Graph
from .data.ranking import RankedTies as RankedTies
from .data.records import Records as Records
from .data.table import Actions as Actions
from .device.cluster import join_cluster as join_cluster
from .errors import (
    BudgetError as BudgetError,
    InputError as InputError,
    NetgameError as NetgameError,
    TooLargeError as TooLargeError,
    UnstableGameError as UnstableGameError,
)
from .game.folder import (
    read_game as read_game,
    write_game as write_game,
    write_platform as write_platform,
)
from .game.game import (
    QuadraticGame as QuadraticGame,
    is_nash as is_nash,
    spectral_radius as spectral_radius,
)
from .game.intervention import Intervention as Intervention, intervene as intervene
from .game.kernels import (
    JaxGame as JaxGame,
    dense_equilibrium as dense_equilibrium,
    sparse_equilibrium as sparse_equilibrium,
)
from .game.key_players import (
    KeyGroup as KeyGroup,
    key_group as key_group,
    key_players as key_players,
)
from .game.peers.fit import PeerEffect as PeerEffect
from .game.platform import Platform as Platform, simulate_platform as simulate_platform
from .game.simulate import simulate_game as simulate_game
from .game.solve import Equilibrium as Equilibrium, solve_game as solve_game
from .game.yelp_dump import simulate_yelp as simulate_yelp
from .identify.censored import (
    CensoredIdentification as CensoredIdentification,
    identify_censored as identify_censored,
)
from .identify.censored_recovery import CensoredRecovery as CensoredRecovery
from .identify.expose import ExposingSet as ExposingSet, expose_ties as expose_ties
from .identify.files import write_witness as write_witness
from .identify.nonnegative import (
    feasible_ranges as feasible_ranges,
    recover_non_negative as recover_non_negative,
)
from .identify.protect import Withholding as Withholding, protect_ties as protect_ties
from .identify.recover import Recovery as Recovery, recover_weights as recover_weights
from .identify.theorems import Identification as Identification, identify_ties as identify_ties
from .identify.witness import find_witness as find_witness
from .io.graphs import read_directed_graph as read_directed_graph, read_graph as read_graph
from .io.ids import read_ids as read_ids
from .io.node_tables import read_node_labels as read_node_labels, read_node_rows as read_node_rows
from .io.sample import read_sample as read_sample
from .io.tables import read_actions as read_actions, read_records as read_records
from .io.write import (
    write_actions as write_actions,
    write_frame as write_frame,
    write_graph as write_graph,
    write_records as write_records,
)
from .io.yelp.reading import YelpData as YelpData, read_yelp as read_yelp
from .learn.auto import Auto as Auto
from .learn.baselines import (
    Activity as Activity,
    AdamicAdar as AdamicAdar,
    Correlation as Correlation,
    Cosine as Cosine,
    GraphicalLasso as GraphicalLasso,
    PartialCorrelation as PartialCorrelation,
    ResourceAllocation as ResourceAllocation,
    SharedItems as SharedItems,
    SmoothSignals as SmoothSignals,
    Spearman as Spearman,
    TfIdf as TfIdf,
)
from .learn.censored import Censored as Censored
from .learn.combined import (
    Cohorts as Cohorts,
    Context as Context,
    Ensemble as Ensemble,
    Haunts as Haunts,
    Tastes as Tastes,
    TimedHaunts as TimedHaunts,
    TimedTastes as TimedTastes,
)
from .learn.game_fit import GameFit as GameFit
from .learn.hnl import HNL as HNL, Independent as Independent
from .learn.hnl_sparse import CandidateFit as CandidateFit
from .learn.learn import learn_ties as learn_ties
from .learn.stability import LearnedGraph as LearnedGraph, learn_graph as learn_graph
from .learn.supervised import Informed as Informed
from .learn.tie_learner import TieLearner as TieLearner
from .learn.timed import (
    SameDays as SameDays,
    SameHours as SameHours,
    SameMonths as SameMonths,
    SameSeasons as SameSeasons,
    SameTimes as SameTimes,
)
from .models.encoder import Encoder as Encoder
from .models.encoder_audit import EncoderAudit as EncoderAudit, audit_encoder as audit_encoder
from .models.encoder_folder import read_encoder as read_encoder, write_encoder as write_encoder
from .models.link_audit import ModelAudit as ModelAudit, audit_model as audit_model
from .models.link_stealing import link_teller as link_teller
from .models.pretraining import pretrain_encoder as pretrain_encoder
from .models.pretraining_settings import Pretraining as Pretraining
from .privacy.card import Card as Card
from .privacy.ledger import Ledger as Ledger
from .privacy.mechanism import Bounds as Bounds, Mechanism as Mechanism
from .privacy.mechanisms.dm import Direct as Direct
from .privacy.mechanisms.graphs import Blocks as Blocks, EdgeRand as EdgeRand, LapGraph as LapGraph
from .privacy.mechanisms.idm import Indirect as Indirect
from .privacy.mechanisms.rows import Reassign as Reassign, Strangers as Strangers, Trim as Trim
from .privacy.mechanisms.statistics import Statistics as Statistics
from .privacy.mechanisms.synthetic import Synthetic as Synthetic
from .privacy.mechanisms.totals import Totals as Totals
from .privacy.preview import preview_releases as preview_releases
from .privacy.publish import (
    read_card as read_card,
    read_release as read_release,
    write_release as write_release,
)
from .privacy.release import release as release
from .privacy.released_fit import fit_game as fit_game
from .privacy.result import Release as Release
from .report.folders import write_audit as write_audit, write_tradeoff as write_tradeoff
from .report.statement import write_statement as write_statement

__version__: str
