#include <set>

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/base/platform/folder.h"
#include "core/base/platform/new_file.h"
#include "core/formats/adapter.h"
#include "core/formats/pooling.h"
#include "core/quantize/output_rules.h"

namespace qwenrt {

std::vector<std::filesystem::path> checkpoint_files(const Checkpoint& checkpoint) {
    const Location& location = checkpoint.location;
    std::set<std::string> names{checkpoint.settings.source(), location.file.string()};
    for (const auto& [name, tensor] : checkpoint.tensors) names.insert(tensor.file->name());
    if (const auto& ollama = location.ollama) {
        for (const auto& path : {ollama->manifest, ollama->system, ollama->parameters, ollama->go_template}) {
            names.insert(path.string());
        }
    }
    if (location.format == Format::safetensors) {
        for (const std::string_view nested : {pooling_file, logit_score_file, tool_template_file}) {
            if (std::filesystem::exists(location.folder / nested)) names.insert((location.folder / nested).string());
        }
        // Any file of the folder may be read, except the kinds that the tools write.
        for (const std::filesystem::path& path : list_folder(location.folder)) {
            std::error_code unreadable;
            const bool is_output = path.extension() == ".gguf" || path.extension() == ".npy";
            if (!is_output && std::filesystem::is_regular_file(path, unreadable)) names.insert(path.string());
        }
    }
    names.erase("");
    return {names.begin(), names.end()};
}

void check_output(const std::filesystem::path& output, const OutputOptions& options) {
    if (!output.has_filename() || (std::filesystem::exists(output) && !std::filesystem::is_regular_file(output))) {
        fail(ErrorCode::invalid_argument, "the output \"{}\" is not a file; give a file's name", output.string());
    }
    for (const std::filesystem::path& input : options.inputs) {
        if (std::error_code not_there; std::filesystem::equivalent(input, output, not_there)) {
            fail(ErrorCode::invalid_argument, "the output {} is one of the input's own files ({}); give another name",
                 output.string(), input.string());
        }
    }
    if (!options.overwrite && std::filesystem::exists(std::filesystem::symlink_status(output))) fail_as_taken(output);
}

std::vector<std::filesystem::path> model_files(const std::filesystem::path& model) {
    return at_boundary({"load", &model}, [&] {
        const Location location = locate_model(model);
        return checkpoint_files(is_peft_folder(location) ? Checkpoint{location, Settings("")} : open_checkpoint(model));
    });
}

struct OutputFile::Impl {
    Impl(const std::filesystem::path& name, std::uint64_t bytes, bool overwrite)
        : file(name, bytes, overwrite), path(name), size(bytes) {}

    NewFile file;
    std::filesystem::path path;
    std::uint64_t size;
    std::uint64_t written = 0;
};

OutputFile::OutputFile(const std::filesystem::path& path, std::uint64_t size, const OutputOptions& options) {
    at_boundary({"write", &path}, [&] {
        check_output(path, options);
        impl_ = std::make_unique<Impl>(path, size, options.overwrite);
    });
}

OutputFile::OutputFile(OutputFile&&) noexcept = default;
OutputFile& OutputFile::operator=(OutputFile&&) noexcept = default;
OutputFile::~OutputFile() = default;

void OutputFile::append(std::span<const std::byte> bytes) {
    at_boundary({"write", &impl_->path}, [&] { impl_->file.write(impl_->written, bytes); });
    impl_->written += bytes.size();
}

void OutputFile::commit() {
    at_boundary({"write", &impl_->path}, [&] {
        if (impl_->written != impl_->size) {
            fail(ErrorCode::invalid_argument, "{} was to have {} bytes, but got {}", impl_->path.string(), impl_->size,
                 impl_->written);
        }
        impl_->file.flush();
        impl_->file.commit();
    });
}

}  // namespace qwenrt
