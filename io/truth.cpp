// A table's layout is found by what it is for: the separator and the column of files are those that
// name the most samples. So titles, headers and the rows of other files need no rules of their own.
#include "io/truth.h"

#include "base/error.h"
#include "base/text.h"
#include "io/inputs.h"
#include "io/labels.h"
#include "io/npy.h"
#include "io/table.h"

#include <strings.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

namespace wherry {
namespace {

using Texts = std::vector<std::string>;
using Row = std::vector<std::string_view>;

constexpr const char* kForms = "give a table with a file and its class in each row, a .npy with a "
                               "class for each sample, or the samples' folder if it has a "
                               "sub-folder for each class";

/// "7", "007", or "7.000e+00" as numpy.savetxt has it.
std::optional<size_t> classNumber(std::string_view text) {
  double number = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !(number >= 0 && number < 1e15))
    return std::nullopt;
  return number == std::floor(number) ? std::optional(size_t(number)) : std::nullopt;
}

bool isNumbered(const std::string& text) { return classNumber(text).has_value(); }

Texts subFolders(const Path& folder) {
  Texts names;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    if (std::error_code ignored;
        entry.is_directory(ignored) && !entry.path().filename().string().starts_with('.'))
      names.push_back(entry.path().filename());
  return names;
}

/// Of the folder in `folder` that holds each sample. Empty for one that lies in `folder` itself.
Texts folderNames(const Path& folder, const std::vector<Path>& samples) {
  Texts names;
  for (const Path& sample : samples) {
    Path below = sample.lexically_relative(folder);
    names.push_back(below.has_parent_path() ? below.begin()->string() : "");
  }
  return names;
}

/// Numbers, or rows in which one is set.
Texts classesInArray(const Path& file) {
  Tensor array;
  try {
    array = decodeNpy(FileContents(file).text());
  } catch (const Error& error) {
    throw Error(format("cannot read {}: {}", quote(file.string()), error.what()), kForms);
  }
  std::vector<double> values = array.toDoubles();
  size_t width = array.rank() == 2 && array.dims()[0] > 0 ? array.dims()[1] : 1;
  Texts classes;
  for (auto row = values.begin(); row != values.end(); row += width) {
    auto set = std::find(row, row + width, 1);
    if (width > 1 && (set == row + width || std::count(row, row + width, 0) != width - 1))
      throw Error(format("row {} of {} is not one-hot", classes.size(), quote(file.string())),
                  "give one class for each sample");
    classes.push_back(format("{}", width > 1 ? double(set - row) : *row));
  }
  return classes;
}

/// Gives `classes` to the samples in the order in which people count: 2.npy is before 10.npy.
Texts inOrder(const Texts& classes, const Path& file, const std::vector<Path>& samples) {
  if (classes.size() != samples.size())
    throw Error(format("{} has {} labels, but there are {} samples", quote(file.string()),
                       classes.size(), samples.size()),
                kForms);
  auto padded = [&](size_t sample) {
    std::string key, digits;
    for (char c : samples[sample].string() + '/') {
      if (c >= '0' && c <= '9') {
        digits += c;
        continue;
      }
      key += (digits.empty() ? "" : format("{:0>20}", digits)) + c;
      digits.clear();
    }
    return key;
  };
  std::vector<size_t> order(samples.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, padded);
  Texts ordered(samples.size());
  for (size_t at = 0; at < order.size(); ++at)
    ordered[order[at]] = classes[at];
  return ordered;
}

/// Finds the sample that a table's cell speaks of. Its path may start above the samples' folder or
/// below it, and lack the extension.
class SampleIndex {
public:
  SampleIndex(const Path& folder, const std::vector<Path>& samples) {
    for (size_t sample = 0; sample < samples.size(); ++sample) {
      Path below = samples[sample].lexically_relative(folder);
      for (const std::string& name : {below.string(), Path(below).replace_extension().string()}) {
        whole_[name].push_back(sample);
        for (size_t at = name.find('/'); at != name.npos; at = name.find('/', at + 1))
          ends_[name.substr(at + 1)].push_back(sample);
      }
    }
  }

  /// With the number of leading folders that had to be passed over.
  std::optional<std::pair<size_t, size_t>> find(std::string_view cell) const {
    std::string name(cell);
    std::ranges::replace(name, '\\', '/');
    for (size_t start = 0, passed = 0; passed == 0 || start != 0; ++passed) {
      if (auto found = whole_.find(name.substr(start)); found != whole_.end())
        return only(found->second, passed);
      start = name.find('/', start) + 1;
    }
    auto found = ends_.find(name);
    return found == ends_.end() ? std::nullopt : only(found->second, 0);
  }

private:
  static std::optional<std::pair<size_t, size_t>> only(const std::vector<size_t>& found,
                                                       size_t passed) {
    return found.size() == 1 ? std::optional(std::pair(found[0], passed)) : std::nullopt;
  }

  std::map<std::string, std::vector<size_t>> whole_, ends_;
};

struct Layout {
  std::vector<Row> rows;
  size_t files = 0, matched = 0; ///< The column of files, and how many samples it names.
};

Layout layoutOf(const Texts& lines, const SampleIndex& index) {
  Layout best;
  for (char separator : {',', ';', '\t', ' '}) {
    std::vector<Row> rows;
    std::map<size_t, std::set<size_t>> matches;
    for (const std::string& line : lines) {
      const Row& row = rows.emplace_back(splitCells(line, separator));
      for (size_t column = 0; row.size() > 1 && column < row.size(); ++column)
        if (auto found = index.find(row[column]))
          matches[column].insert(found->first);
    }
    // pandas numbers its rows in a column with no name, and the samples may be numbered too.
    if (!rows.empty() && rows[0].size() > 2 && rows[0][0].empty() && matches.size() > 1)
      matches.erase(0);
    for (const auto& [column, samples] : matches)
      if (samples.size() > best.matched)
        best = {rows, column, samples.size()};
  }
  return best;
}

/// The only other column that holds anything, or else the one that the header calls the class.
size_t classColumn(const Layout& layout, const SampleIndex& index, const Path& file) {
  constexpr const char* kTitles[] = {"label", "class", "target", "category"};
  std::set<size_t> filled;
  std::optional<size_t> titled;
  for (const Row& row : layout.rows) {
    bool isData = layout.files < row.size() && index.find(row[layout.files]);
    for (size_t column = 0; column < row.size(); ++column) {
      std::string cell(row[column]);
      auto isTitle = [&](const char* title) { return strcasecmp(cell.c_str(), title) == 0; };
      if (isData && column != layout.files && !cell.empty())
        filled.insert(column);
      else if (!isData && filled.empty() && !titled && std::ranges::any_of(kTitles, isTitle))
        titled = column;
    }
  }
  if (filled.size() != 1 && !(titled && filled.contains(*titled)))
    throw Error(format("cannot tell which column of {} holds the classes", quote(file.string())),
                "name that column 'label' in a header, or keep only the files and their classes, "
                "with commas between");
  return filled.size() == 1 ? *filled.begin() : titled.value();
}

/// Of each sample. Adds the class of every row from the first sample's on to `known`.
Texts classesInTable(const Layout& layout, const SampleIndex& index, const Path& file,
                     const std::vector<Path>& samples, Texts& known) {
  size_t column = classColumn(layout, index, file);
  // Of train/1.png and val/1.png, neither is nearer to 1.png than the other.
  std::vector<std::map<size_t, std::set<std::string>>> byDistance(samples.size());
  for (const Row& row : layout.rows) {
    if (std::max(column, layout.files) >= row.size() || row[column].empty())
      continue;
    auto found = index.find(row[layout.files]);
    if (found)
      byDistance[found->first][found->second].emplace(row[column]);
    if (found || !known.empty())
      known.emplace_back(row[column]);
  }
  Texts classes;
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    std::string name = quote(samples[sample].string());
    if (byDistance[sample].empty())
      throw Error(format("{} gives no class for {}", quote(file.string()), name),
                  "add a row for it, or take it out of the folder");
    const std::set<std::string>& given = byDistance[sample].begin()->second;
    if (given.size() > 1)
      throw Error(format("{} gives {} the classes {} and {}", quote(file.string()), name,
                         quote(*given.begin()), quote(*given.rbegin())),
                  "keep one row for each sample");
    classes.push_back(*given.begin());
  }
  return classes;
}

/// ImageNet's lists say "n01440764 tench", and its folders "n01440764".
std::optional<size_t> positionIn(const Texts& names, const std::string& name) {
  auto found = std::ranges::find(names, name);
  auto startsSo = [&](const std::string& line) { return line.starts_with(name + ' '); };
  if (found == names.end() && std::ranges::count_if(names, startsSo) == 1)
    found = std::ranges::find_if(names, startsSo);
  return found == names.end() ? std::nullopt : std::optional<size_t>(found - names.begin());
}

} // namespace

Truth::Truth(const Path& labels, const Path& classes, const Path& folder,
             const std::vector<Path>& samples)
    : source_(labels), listed_(classes), samples_(samples) {
  if (!classes.empty())
    names_ = readLabels(classes);
  Texts folders = folderNames(folder, samples);
  auto loose = std::ranges::find(folders, "");
  if (std::error_code ignored; std::filesystem::is_directory(labels, ignored)) {
    if (!std::filesystem::equivalent(labels, folder, ignored))
      throw Error(format("{} is not the folder of the samples", quote(labels.string())), kForms);
    if (loose != folders.end())
      throw Error(format("{} is in no sub-folder, so it has no class",
                         quote(samples[loose - folders.begin()].string())),
                  kForms);
    classOf_ = folders, known_ = subFolders(folder);
    return;
  }
  if (extensionOf(labels) == ".npy") {
    classOf_ = inOrder(classesInArray(labels), labels, samples);
    return;
  }

  Texts lines = readLabels(labels), filled = lines;
  std::erase(filled, "");
  SampleIndex index(folder, samples);
  Layout layout = layoutOf(filled, index);
  bool listsClasses = loose == folders.end() && classes.empty() &&
                      std::set(filled.begin(), filled.end()).size() * 2 > filled.size() &&
                      std::ranges::all_of(folders, [&](const std::string& name) {
                        return positionIn(lines, name).has_value();
                      });
  if (layout.matched < samples.size() && listsClasses) {
    classOf_ = folders, names_ = lines, listed_ = labels;
  } else if (layout.matched > 0) {
    classOf_ = classesInTable(layout, index, labels, samples, known_);
  } else {
    if (filled.size() > 1 && !isNumbered(filled[0]) && isNumbered(filled[1]))
      filled.erase(filled.begin());
    if (names_.empty() && !std::ranges::all_of(filled, isNumbered))
      throw Error(format("{} names none of the samples, such as {}, nor all of their folders",
                         quote(labels.string()), quote(samples[0].string())),
                  kForms);
    classOf_ = inOrder(filled, labels, samples);
  }
}

std::vector<size_t> Truth::positions(size_t count) const {
  Texts names;
  if (!listed_.empty()) {
    names = labelsFor(names_, count).value_or(Texts());
    if (names.empty())
      throw Error(format("{} names {} classes, but the model has {}", quote(listed_.string()),
                         names_.size(), count),
                  "give the list that the model was trained with, one name a line and no heading");
  } else if (!known_.empty() && !std::ranges::all_of(classOf_, isNumbered)) {
    // PyTorch, Keras and scikit-learn all number classes in the order of their names.
    std::set<std::string> sorted(known_.begin(), known_.end());
    if (sorted.size() != count)
      throw Error(format("{} has {} classes by name, such as {}, but the model has {}",
                         quote(source_.string()), sorted.size(),
                         quote(*std::ranges::find_if_not(classOf_, isNumbered)), count),
                  "add --classes FILE, with the name of each of the model's classes on a line");
    names.assign(sorted.begin(), sorted.end());
  }

  std::vector<size_t> positions;
  for (const std::string& name : classOf_) {
    std::optional<size_t> position = positionIn(names, name);
    if (!position)
      position = classNumber(name);
    if (!position || *position >= count)
      throw Error(format("the class of {} is {}, which is none of the model's {}",
                         quote(samples_[positions.size()].string()), quote(name), count),
                  listed_.empty() ? "number the classes from 0, in the order of the model's scores"
                                  : format("spell it as {} does", quote(listed_.string())));
    positions.push_back(*position);
  }
  return positions;
}

} // namespace wherry
