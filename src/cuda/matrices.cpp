#include "cuda/matrices.h"

#include <algorithm>

#include "cuda/kernels.h"
#include "cuda/scratch.h"

namespace qwenrt::cuda {
namespace {

std::vector<PackedMatrix> lay_out_planes(std::span<const MatrixShape> parts, Epilogue epilogue, std::byte* memory) {
    std::vector<PackedMatrix> planes;
    for (auto part = parts.begin(); part != parts.end();) {
        MatrixShape joined = *part++;
        while (epilogue != Epilogue::swiglu && part != parts.end() && part->type == joined.type)
            joined.rows += part++->rows;
        planes.push_back(lay_out(joined, memory));
        memory += round_up(joined.bytes(), matrix_alignment);
    }
    return planes;
}

std::vector<TiledMatrix> lay_out_tiles(const Hardware& hardware, std::span<const MatrixShape> parts, Epilogue epilogue,
                                       std::byte* memory) {
    const bool gated = epilogue == Epilogue::swiglu && parts[0].type == parts[1].type;
    std::vector<TiledMatrix> tiles;
    for (const MatrixShape& part : parts.first(gated ? 1 : parts.size())) {
        tiles.push_back({part.type, gated ? TileForm::gated : TileForm::tall, part.rows, part.columns});
    }
    shape_tiles(hardware, tiles);
    for (TiledMatrix& matrix : tiles) {
        matrix.data = memory;
        memory += round_up(matrix.bytes(), matrix_alignment);
    }
    return tiles;
}

}  // namespace

bool uses_tiles(Tier tier, std::span<const MatrixShape> parts) {
    return tier == Tier::bf16 && std::ranges::all_of(parts, has_tiles, &MatrixShape::type);
}

Matrices lay_out(const Hardware& hardware, std::span<const MatrixShape> parts, Epilogue epilogue, std::byte* memory) {
    const bool tiled = uses_tiles(hardware.tier, parts);
    const auto is_quantized = [](const MatrixShape& part) { return traits(part.type).quantized(); };
    Matrices matrices;
    if (!tiled || std::ranges::none_of(parts, is_quantized)) matrices.planes = lay_out_planes(parts, epilogue, memory);
    if (tiled) matrices.tiles = lay_out_tiles(hardware, parts, epilogue, memory);
    return matrices;
}

void repack(const Queue& queue, std::span<const MatrixShape> parts, std::span<const StripMatrix> strips, int first_row,
            const Matrices& target) {
    if (!target.planes.empty()) {
        auto joined = target.planes.begin();
        for (int part = 0, row = 0; part < std::ssize(parts); row += parts[part++].rows) {
            if (row == joined->rows) ++joined, row = 0;
            if (strips[part].shape.rows > 0) launch_repack(queue, strips[part], *joined, row + first_row);
        }
        return;
    }
    for (std::size_t part = 0; part < target.tiles.size(); ++part) {
        const TiledMatrix& matrix = target.tiles[part];
        if (strips[part].shape.rows == 0) continue;
        if (traits(matrix.type).quantized()) {
            launch_repack(queue, strips[part], strips[matrix.form == TileForm::gated ? 1 : part], matrix, first_row);
        } else {
            launch_repack(queue, strips[part], lay_out(parts[part], matrix.data), first_row);
        }
    }
}

}  // namespace qwenrt::cuda
