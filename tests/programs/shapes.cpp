// usage: shapes ROUNDS. Templates, virtual calls and exceptions, with much inlining.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <vector>

struct Shape {
    virtual ~Shape() = default;
    virtual unsigned area() const = 0;
};

template <unsigned Factor> struct Scaled : Shape {
    unsigned side;
    explicit Scaled(unsigned length) : side(length)
    {
        if (length == 999)
            throw length;
    }
    unsigned area() const override
    {
        return Factor * side * side;
    }
};

int main(int argc, char **argv)
{
    unsigned state = 1, sum = 0;
    std::map<unsigned, unsigned> areas;
    for (long round = argc > 1 ? std::strtol(argv[1], nullptr, 10) / 100 : 0; round > 0; round--) {
        std::vector<std::unique_ptr<Shape>> shapes;
        for (int i = 0; i < 40; i++) {
            state = state * 1103515245 + 12345;
            try {
                if (state >> 30)
                    shapes.push_back(std::make_unique<Scaled<1>>((state >> 8) % 1000));
                else
                    shapes.push_back(std::make_unique<Scaled<3>>((state >> 8) % 100));
            } catch (unsigned) {
                sum++;
            }
        }
        std::sort(shapes.begin(), shapes.end(), [](auto &a, auto &b) { return a->area() < b->area(); });
        for (const auto &shape : shapes)
            sum += areas[shape->area() % 64]++;
    }
    std::printf("%u\n", sum);
}
