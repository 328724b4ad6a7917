// A fiber of Boost.Context that runs another, and both end.
#include "subject.h"

#include <boost/context/fiber.hpp>

using boost::context::fiber;

APART void work_and_resume(fiber &other)
{
    sink = leaf(60);
    other = std::move(other).resume();
}

static fiber inner(fiber &&caller)
{
    for (int i = 0; i < 3; i++)
        work_and_resume(caller);
    return std::move(caller);
}

static fiber outer(fiber &&caller)
{
    for (fiber child(inner); child;) {
        work_and_resume(child);
        work_and_resume(caller);
    }
    return std::move(caller);
}

int main()
{
    for (fiber child(outer); child;)
        work_and_resume(child);
}
