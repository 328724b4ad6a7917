// usage: physics SCENE ROUNDS. Drops bodies on hilly ground with Box2D, and prints a checksum.
// Each line of a scene is a kind of thing, how many parts it has, and where it starts.
#include <box2d/box2d.h>
#include <cmath>
#include <fstream>
#include <iostream>
#include <vector>

static b2Body *add_body(b2World &world, const b2Shape &shape, b2Vec2 position)
{
    b2BodyDef definition;
    definition.type = b2_dynamicBody;
    definition.position = position;
    b2Body *body = world.CreateBody(&definition);
    body->CreateFixture(&shape, 1);
    return body;
}

static void add_ground(b2World &world)
{
    std::vector<b2Vec2> points;
    for (int x = 60; x >= -60; x -= 2)
        points.emplace_back(x, std::sin(x / 3.0f) + x * x / 200.0f);
    b2ChainShape hills;
    hills.CreateChain(points.data(), static_cast<int>(points.size()), {62, 20}, {-62, 20});
    const b2BodyDef definition;
    world.CreateBody(&definition)->CreateFixture(&hills, 0);
}

static void add_thing(b2World &world, const std::string &kind, int parts, b2Vec2 start)
{
    b2PolygonShape box;
    box.SetAsBox(0.5f, kind == "chain" ? 0.15f : 0.5f);
    b2CircleShape ball;
    ball.m_radius = 0.45f;
    b2Body *previous = nullptr;
    for (int part = 0; part < parts; part++) {
        const b2Vec2 position =
            start + (kind == "chain" ? b2Vec2(part, 0) : b2Vec2(part % 5 * 1.1f, part / 5 * 1.1f));
        b2Body *body = kind == "balls" ? add_body(world, ball, position) : add_body(world, box, position);
        if (kind == "bullets") {
            body->SetBullet(true);
            body->SetLinearVelocity({-start.x, -40});
        }
        if (kind == "chain" && previous) {
            b2RevoluteJointDef link;
            link.Initialize(previous, body, position - b2Vec2(0.5f, 0));
            world.CreateJoint(&link);
        }
        previous = body;
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long sum = 0;
    for (int round = std::stoi(argv[2]); round > 0; round--) {
        b2World world({0, -10});
        add_ground(world);
        std::ifstream scene(argv[1]);
        std::string kind;
        int parts;
        for (b2Vec2 start; scene >> kind >> parts >> start.x >> start.y;)
            add_thing(world, kind, parts, start);
        for (int step = 0; step < 150; step++)
            world.Step(1 / 60.0f, 8, 3);
        for (const b2Body *body = world.GetBodyList(); body; body = body->GetNext())
            sum += std::lround(100 * body->GetPosition().Length());
    }
    std::cout << sum << '\n';
}
