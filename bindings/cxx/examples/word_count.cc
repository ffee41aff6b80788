// Counts the words of a text file in a hash map that is spread over the ranks.
//     amrun -n 4 ./word_count FILE [WORD]...
#include <am/am.hpp>

#include <climits>
#include <clocale>
#include <cwchar>
#include <cwctype>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <unordered_map>

// Each key lives on the rank that its hash names.
class distributed_counts
{
  public:
    using entry = std::pair<std::string, std::int64_t>;

    explicit distributed_counts(am::job &job)
        : ranks_(job.size()),
          add_(job.define("counts.add", [this](std::string key) { own_[std::move(key)]++; })),
          find_(job.define("counts.find",
                           [this](const std::string &key) {
                               auto found = own_.find(key);
                               return found == own_.end() ? 0 : found->second;
                           })),
          top_(job.define("counts.top", [this](std::size_t count) {
              return keep_top({own_.begin(), own_.end()}, count);
          }))
    {
    }

    void add(const std::string &key) const
    {
        add_.batch(owner(key), key);
    }

    std::int64_t find(const std::string &key) const
    {
        return find_(owner(key), key);
    }

    std::vector<entry> top(std::size_t count) const
    {
        std::vector<am::future<std::vector<entry>>> parts;
        parts.reserve(ranks_);
        for (int rank = 0; rank < ranks_; rank++)
            parts.push_back(top_.call(rank, count));
        std::vector<entry> all;
        for (auto &part : parts)
            for (entry &each : part.get())
                all.push_back(std::move(each));
        return keep_top(std::move(all), count);
    }

    std::size_t own_keys() const
    {
        return own_.size();
    }

  private:
    int owner(const std::string &key) const
    {
        return static_cast<int>(std::hash<std::string>{}(key) % ranks_);
    }

    static std::vector<entry> keep_top(std::vector<entry> entries, std::size_t count)
    {
        auto last = entries.begin() + static_cast<std::ptrdiff_t>(std::min(count, entries.size()));
        std::partial_sort(entries.begin(), last, entries.end(), [](const entry &a, const entry &b) {
            return std::tie(b.second, a.first) < std::tie(a.second, b.first);
        });
        entries.erase(last, entries.end());
        return entries;
    }

    int ranks_;
    std::unordered_map<std::string, std::int64_t> own_;
    am::handler<void(std::string)> add_;
    am::handler<std::int64_t(const std::string &)> find_;
    am::handler<std::vector<entry>(std::size_t)> top_;
};

// The runs of letters in UTF-8 text, in lower case.
static std::vector<std::string> words_in(const std::string &text)
{
    std::vector<std::string> words;
    static const std::wctype_t accent = std::wctype("combining");
    std::mbstate_t state{};
    bool in_word = false;
    for (std::size_t at = 0, size; at < text.size(); at += size) {
        wchar_t letter = 0;
        size = std::mbrtowc(&letter, &text[at], text.size() - at, &state);
        if (size == 0 || size > MB_LEN_MAX)
            throw std::runtime_error("the text is not UTF-8; convert it with iconv");
        const bool was_in_word = std::exchange(
            in_word, std::iswalpha(letter) || (in_word && std::iswctype(letter, accent)));
        if (in_word && !was_in_word)
            words.emplace_back();
        if (char lower[MB_LEN_MAX]; in_word)
            words.back().append(
                lower, std::wcrtomb(lower, static_cast<wchar_t>(std::towlower(letter)), &state));
    }
    return words;
}

// Adds the words of the lines that begin in this rank's share of the bytes, and counts them.
static std::int64_t add_words(const am::job &job, const char *path,
                              const distributed_counts &counts)
{
    const auto size = static_cast<std::streamoff>(std::filesystem::file_size(path));
    std::streamoff at = size * job.rank() / job.size();
    const std::streamoff end = size * (job.rank() + 1) / job.size();
    std::ifstream file(path, std::ios::binary);
    if (!file)
        throw std::runtime_error(std::string("cannot read ") + path);
    file.exceptions(std::ios::badbit);
    std::string line;
    if (at > 0 && std::getline(file.seekg(at - 1), line)) // the rest of an earlier rank's line
        at += static_cast<std::streamoff>(line.size());
    std::int64_t words = 0;
    for (; at < end && std::getline(file, line);
         at += static_cast<std::streamoff>(line.size()) + 1) {
        for (const std::string &word : words_in(line)) {
            counts.add(word);
            words++;
        }
    }
    return words;
}

int main(int argc, char **argv)
try {
    if (argc < 2) {
        std::cerr << "usage: word_count FILE [WORD]...\n";
        return 2;
    }
    std::setlocale(LC_CTYPE, "C.UTF-8");
    am::job job;
    distributed_counts counts(job);
    std::int64_t words = add_words(job, argv[1], counts);
    job.quiesce();
    words = job.allreduce(words);
    std::size_t different = job.allreduce(counts.own_keys());
    if (job.rank() == 0) {
        std::cout << words << " words, " << different << " different\n";
        for (int i = 2; i < argc; i++)
            for (const std::string &word : words_in(argv[i]))
                std::cout << counts.find(word) << ' ' << word << '\n';
        for (const auto &[word, count] : counts.top(argc > 2 ? 0 : 10))
            std::cout << count << ' ' << word << '\n';
    }
    job.quiesce(); // the handlers end with counts, so serve rank 0 first
    return 0;
} catch (const std::exception &failure) {
    std::cerr << "word_count: " << failure.what() << '\n';
    return 1;
}
