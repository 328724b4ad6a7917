// A C++ program with much inlining, for comparing lines with llvm-symbolizer. It also has a hot method.
#include "spin.h"

#include <algorithm>
#include <functional>
#include <map>
#include <regex>
#include <string>
#include <vector>

namespace shop
{
template <typename Key, typename Value> struct Till {
    KEPT void total(double milliseconds)
    {
        spin(milliseconds);
    }
};
} // namespace shop

int main(int argc, char **argv)
{
    shop::Till<int, long>().total(100);
    std::vector<std::string> words(argv, argv + argc);
    std::map<std::string, int> counts;
    std::regex pattern(words.back() + "?");
    std::sort(words.begin(), words.end(), [](const auto &a, const auto &b) { return a.size() < b.size(); });
    for (const auto &word : words)
        counts[word] += std::regex_match(word, pattern);
    std::stable_sort(words.begin(), words.end(), std::greater<>());
    return counts.empty() || std::regex_replace(words.front(), pattern, "$&").empty();
}
