"""Two PyTorch evaluation loops: tagging padded sentences, and segmenting images. Needs torch.

The models are stand-ins that are right most of the time. Counting over all batches gives the metric of the
whole set, which a mean of each batch's metric does not.
"""

import torch
from torch.nn.functional import one_hot
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, TensorDataset

import stream_metrics as sm

PADDING, VOID = -100, 255  # What the loss ignores: positions past a sentence's end, and unlabelled pixels.
TAGS, CLASSES = 5, 4


@torch.no_grad()
def evaluate_tagger(model, batches):
    matrix = sm.ConfusionMatrix(ignore=PADDING)
    for tokens, tags in batches:
        predicted = model(tokens).argmax(dim=-1)  # The logits are (sentences, positions, tags).
        matrix.update_many(tags.ravel().cpu(), predicted.ravel().cpu())
    return matrix


@torch.no_grad()
def evaluate_segmenter(model, batches):
    matrix = sm.ConfusionMatrix(ignore=VOID)
    for images, masks in batches:
        predicted = model(images).argmax(dim=1)  # The logits are (images, classes, height, width).
        matrix.update_many(masks.ravel().cpu(), predicted.ravel().cpu())
    return matrix


def padded(sentences):
    tokens, tags = zip(*sentences, strict=True)
    return pad_sequence(tokens, batch_first=True), pad_sequence(tags, batch_first=True, padding_value=PADDING)


def tagging_batches():
    generator = torch.Generator().manual_seed(0)
    lengths = torch.randint(3, 30, (200,), generator=generator)
    tags = [torch.randint(TAGS, (length,), generator=generator) for length in lengths]
    sentences = [(one_hot(t, TAGS) + 0.4 * torch.randn(len(t), TAGS, generator=generator), t) for t in tags]
    return DataLoader(sentences, batch_size=32, collate_fn=padded)


def segmentation_batches():
    generator = torch.Generator().manual_seed(0)
    masks = torch.randint(CLASSES, (20, 32, 32), generator=generator)
    images = one_hot(masks, CLASSES).movedim(-1, 1) + 0.4 * torch.randn(
        20, CLASSES, 32, 32, generator=generator
    )
    masks[:, :2] = VOID
    return DataLoader(TensorDataset(images, masks.to(torch.uint8)), batch_size=8)


if __name__ == "__main__":
    model = torch.nn.Identity().eval()
    tagged = evaluate_tagger(model, tagging_batches())
    print(f"{tagged.n:,} tokens, and {tagged.skipped:,} positions of padding left out")
    # Tag 0 is "no entity" here, which is usually left out of the average.
    print(f"Micro F1 of the entity tags: {tagged.f1(average='micro', labels=range(1, TAGS)):.4f}")
    segmented = evaluate_segmenter(model, segmentation_batches())
    print(f"{segmented.n:,} pixels, and {segmented.skipped:,} void ones left out")
    print(f"Mean IoU: {segmented.jaccard(average='macro'):.4f}")
