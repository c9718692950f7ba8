"""Ten-mapper episodes against EasyFSL's single-vector ones: python -m benchmarks.episode_speed DATA"""

import resource

import torch
import torch.nn.functional as F
from easyfsl.datasets import FeaturesDataset
from easyfsl.methods import PrototypicalNetworks
from easyfsl.samplers import TaskSampler
from easyfsl.utils import evaluate
from torch.utils.data import DataLoader

import fewshot
from benchmarks.common import arguments, header, load_part, row, seconds
from fewshot.encoders.method import Method
from fewshot.evaluation.drawing import draw_episodes
from fewshot.evaluation.scoring import episode_accuracies
from fewshot.methods import make_method

WAY, QUERIES = 5, 15


def compare(features: torch.Tensor, labels: torch.Tensor, method: Method, shot: int, count: int) -> None:
    vectors = F.normalize(features[:, 0, :384], dim=-1)  # as long as DINOv2-S's class token
    model, episodes = PrototypicalNetworks(), draw_episodes(labels, WAY, shot + QUERIES, count)
    examples, truth = (torch.arange(WAY).repeat_interleave(each) for each in (shot, QUERIES))

    def ours() -> None:
        episode_accuracies(method, features, draw_episodes(labels, WAY, shot + QUERIES, count), shot)

    @torch.no_grad()
    def bare() -> None:
        for episode in episodes:
            model.process_support_set(vectors[episode[:, :shot].flatten()], examples)
            (model(vectors[episode[:, shot:].flatten()]).argmax(1) == truth).sum().item()

    def theirs() -> None:
        """EasyFSL's way with stored features. Its sampler can't be built on this torch, so it gets our draw."""
        dataset = FeaturesDataset(labels.tolist(), vectors, list(map(str, labels.unique().tolist())))
        sampler = TaskSampler.__new__(TaskSampler)
        sampler.n_way, sampler.n_shot, sampler.n_query = WAY, shot, QUERIES
        collate = sampler.episodic_collate_fn
        loader = DataLoader(dataset, batch_sampler=episodes.flatten(1).tolist(), collate_fn=collate)
        evaluate(model, loader, device="cpu", use_tqdm=False)

    for name, work in (("sum-min, ten mappers", ours), ("easyfsl.utils.evaluate", theirs), ("Its model alone", bare)):
        row(shot, name, f"{seconds(work, 3):.2f}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--episodes", type=int, default=10_000)
    options = parser.parse_args()
    encoder = fewshot.load_encoder("dinov2-s")
    photos, labels = load_part(options.data, "miniimagenet", "test", None)
    features = encoder.encode(photos)
    header("Shot", "Loop", "Seconds")
    for shot in (1, 5):
        compare(features, labels, make_method(encoder, "sum-min"), shot, options.episodes)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    main()
