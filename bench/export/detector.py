"""A detector with the layers and sizes of YOLOv8n, and random weights."""

import torch
from torch import Tensor, nn

CLASSES = 80
DISTANCE_BINS = 16
STRIDES = (8, 16, 32)


def unit(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    # With no momentum, a pass in training mode sets the statistics to those of its batch.
    return nn.Sequential(conv, nn.BatchNorm2d(outputs, momentum=None), nn.SiLU())


class Stage(nn.Module):
    """Half of the channels go through a chain of blocks, and every link's result is kept."""

    def __init__(self, inputs: int, outputs: int, blocks: int = 1, residual: bool = False) -> None:
        super().__init__()
        self.half_width, self.residual = outputs // 2, residual
        half = self.half_width
        self.enter = unit(inputs, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(unit(half, half, 3), unit(half, half, 3)) for _ in range(blocks)
        )
        self.leave = unit((2 + blocks) * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).split([self.half_width] * 2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.residual else block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class PoolingPyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter, self.leave = unit(width, width // 2), unit(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.leave(torch.cat(parts, 1))


def branch(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(unit(inputs, width, 3), unit(width, width, 3), nn.Conv2d(width, width, 1))


class Head(nn.Module):
    """Gives each cell's box, as a centre and a size, and its class scores."""

    def __init__(self, widths: tuple[int, ...], side: int) -> None:
        super().__init__()
        self.boxes = nn.ModuleList(branch(width, 4 * DISTANCE_BINS) for width in widths)
        self.scores = nn.ModuleList(branch(width, CLASSES) for width in widths)
        self.expectation = nn.Conv2d(DISTANCE_BINS, 1, 1, bias=False)
        self.expectation.weight.data = torch.arange(float(DISTANCE_BINS)).view(1, -1, 1, 1)
        cells = [
            (x + 0.5, y + 0.5, stride)
            for stride in STRIDES
            for y in range(side // stride)
            for x in range(side // stride)
        ]
        self.centres, self.strides = torch.tensor(cells).T[None].split([2, 1], 1)

    def forward(self, levels: list[Tensor]) -> Tensor:
        widths = [4 * DISTANCE_BINS, CLASSES]
        cells = [
            torch.cat([boxes(x), scores(x)], 1).view(len(x), sum(widths), -1)
            for x, boxes, scores in zip(levels, self.boxes, self.scores, strict=True)
        ]
        bins, scores = torch.cat(cells, 2).split(widths, 1)
        odds = bins.view(len(bins), 4, DISTANCE_BINS, -1).transpose(1, 2).softmax(1)
        before, after = self.expectation(odds).view(len(bins), 4, -1).chunk(2, 1)
        low, high = self.centres - before, self.centres + after
        boxes = torch.cat([(low + high) / 2, high - low], 1) * self.strides
        return torch.cat([boxes, scores.sigmoid()], 1)


class Detector(nn.Module):
    def __init__(self, side: int) -> None:
        super().__init__()

        def halving(inputs: int, blocks: int) -> list[nn.Module]:
            return [unit(inputs, 2 * inputs, 3, 2), Stage(2 * inputs, 2 * inputs, blocks, True)]

        self.to_fine = nn.Sequential(unit(3, 16, 3, 2), *halving(16, 1), *halving(32, 2))
        self.to_middle = nn.Sequential(*halving(64, 2))
        self.to_coarse = nn.Sequential(*halving(128, 1), PoolingPyramid(256))
        self.double_size = nn.Upsample(scale_factor=2)
        self.mix_middle, self.mix_fine = Stage(384, 128), Stage(192, 64)
        self.halve_fine, self.remix_middle = unit(64, 64, 3, 2), Stage(192, 128)
        self.halve_middle, self.remix_coarse = unit(128, 128, 3, 2), Stage(384, 256)
        self.head = Head((64, 128, 256), side)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.to_fine(x)
        middle = self.to_middle(fine)
        coarse = self.to_coarse(middle)
        middle = self.mix_middle(torch.cat([self.double_size(coarse), middle], 1))
        fine = self.mix_fine(torch.cat([self.double_size(middle), fine], 1))
        middle = self.remix_middle(torch.cat([self.halve_fine(fine), middle], 1))
        coarse = self.remix_coarse(torch.cat([self.halve_middle(middle), coarse], 1))
        return self.head([fine, middle, coarse])


def random_detector(pictures: Tensor) -> nn.Module:
    """Its batch norms are fitted to `pictures`, so activations neither die away nor explode."""
    torch.manual_seed(0)
    detector = Detector(pictures.shape[-1])
    with torch.no_grad():
        detector(pictures)
    return detector.eval()
