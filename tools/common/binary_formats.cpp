#include "common/binary_formats.h"

#include <array>

namespace qwenrt::tools {
namespace {

struct Signature {
    std::string_view start;
    std::string_view within;  // tells apart the formats that share a container
    BinaryFormat format;
};

constexpr std::string_view zip_start = "PK\3\4";
constexpr std::string_view use_pandoc = "get its text with pandoc -t plain FILE";
constexpr std::string_view use_csv = "get its text with soffice --convert-to csv FILE";
constexpr std::string_view use_slides = "get its text with soffice --convert-to pdf FILE, and then pdftotext";
constexpr std::string_view use_ocr = "get its text with OCR, such as tesseract FILE -";
constexpr std::string_view use_transcript = "give a transcript or its subtitles";
constexpr std::string_view unpack = "unpack it first";
constexpr BinaryFormat pdf_format{"a PDF", "get its text with pdftotext FILE -, which can be piped in"};

// The first match counts.
constexpr std::array signatures = {
    Signature{zip_start, "application/epub+zip", {"an EPUB book", use_pandoc}},
    Signature{zip_start, "opendocument.text", {"an OpenDocument text (ODT)", use_pandoc}},
    Signature{zip_start, "opendocument.spreadsheet", {"an OpenDocument spreadsheet (ODS)", use_csv}},
    Signature{zip_start, "opendocument.presentation", {"an OpenDocument presentation (ODP)", use_slides}},
    Signature{zip_start, "word/document", {"a Word document (DOCX)", use_pandoc}},
    Signature{zip_start, "ppt/presentation", {"a PowerPoint presentation (PPTX)", use_slides}},
    Signature{zip_start, "xl/workbook", {"an Excel workbook (XLSX)", use_csv}},
    Signature{zip_start, "", {"a ZIP archive", "unpack it with unzip FILE"}},
    Signature{"\xD0\xCF\x11\xE0",
              "",
              {"an older Word, Excel or PowerPoint document", "save it as text, or use soffice --convert-to txt FILE"}},
    Signature{"AT&TFORM", "", {"a DjVu document", "get its text with djvutxt FILE"}},
    Signature{"\x1F\x8B", "", {"a gzip archive", "unpack it with zcat FILE"}},
    Signature{"\xFD\x37zXZ", "", {"an xz archive", "unpack it with xzcat FILE"}},
    Signature{"\x28\xB5\x2F\xFD", "", {"a zstd archive", "unpack it with zstdcat FILE"}},
    Signature{"BZh", "", {"a bzip2 archive", "unpack it with bzcat FILE"}},
    Signature{"7z\xBC\xAF", "", {"a 7z archive", unpack}},
    Signature{"Rar!", "", {"a RAR archive", unpack}},
    Signature{"\x89PNG", "", {"a PNG image", use_ocr}},
    Signature{"\xFF\xD8\xFF", "", {"a JPEG image", use_ocr}},
    Signature{"GIF8", "", {"a GIF image", use_ocr}},
    Signature{"II*", "", {"a TIFF image", use_ocr}},
    Signature{{"MM\0*", 4}, "", {"a TIFF image", use_ocr}},
    Signature{"RIFF", "WEBPVP8", {"a WebP image", use_ocr}},
    Signature{"RIFF", "", {"WAV audio or AVI video", use_transcript}},
    Signature{"ID3", "", {"MP3 audio", use_transcript}},
    Signature{"OggS", "", {"Ogg audio", use_transcript}},
    Signature{"fLaC", "", {"FLAC audio", use_transcript}},
    Signature{"\x1A\x45\xDF\xA3", "", {"a Matroska video", use_transcript}},
    Signature{{"\0\0\0", 3}, "ftyp", {"an MP4 video or a HEIF image", use_transcript}},
    Signature{"GGUF", "", {"a GGUF model", "give it to -m"}},
};

}  // namespace

std::optional<BinaryFormat> find_binary_format(std::string_view bytes, bool reads_as_text) {
    constexpr std::string_view pdf_start = "%PDF-";
    if (bytes.starts_with(pdf_start)) return pdf_format;
    if (reads_as_text) return std::nullopt;
    for (const auto& [start, within, format] : signatures) {
        if (bytes.starts_with(start) && bytes.find(within) != std::string_view::npos) return format;
    }
    // PDF readers allow junk before the signature.
    if (bytes.substr(0, 1024).find(pdf_start) != std::string_view::npos) return pdf_format;
    return std::nullopt;
}

}  // namespace qwenrt::tools
