// fashion [FOLDER]: trains a classifier on Fashion-MNIST for two epochs, and checks its accuracy.
#include "gdnn.hpp"

#include <algorithm>
#include <iostream>
#include <string>

namespace {

constexpr int64_t pixels = 28 * 28, classes = 10;

struct Examples {
    gdnn::Tensor images, labels;
    int64_t count;

    Examples(const gdnn::Context &ctx, const std::string &stem)
        : images(ctx.make<gdnn::Tensor>(gdnn_load_idx, (stem + "-images-idx3-ubyte.gz").c_str())),
          labels(ctx.make<gdnn::Tensor>(gdnn_load_idx, (stem + "-labels-idx1-ubyte.gz").c_str())),
          count(images.shape().at(0)) {}
};

gdnn::Layer build_model(const gdnn::Context &ctx) {
    using gdnn::Layer;
    auto model = ctx.make<Layer>(gdnn_sequential);
    model.append(ctx.make<Layer>(gdnn_flatten, 1, -1));
    model.append(ctx.make<Layer>(gdnn_dense, pixels, 256, nullptr));
    model.append(ctx.make<Layer>(gdnn_relu));
    model.append(ctx.make<Layer>(gdnn_dropout, 0.1));
    model.append(ctx.make<Layer>(gdnn_dense, 256, classes, nullptr));
    return model;
}

// Calls `use(x, labels)` on each batch of an epoch.
template <typename Use>
void run_epoch(const gdnn::Context &ctx, gdnn::Batches &batches, const Examples &set, Use use) {
    gdnn::Tensor x(ctx), labels(ctx);
    for (int64_t left = batches.per_epoch(); left > 0; left--) {
        batches.next();
        batches.gather_scaled(set.images, 1.0 / 255, 0, x);
        batches.gather(set.labels, labels);
        use(x, labels);
    }
}

double percent_correct(const gdnn::Context &ctx, gdnn::Net &net, const Examples &set) {
    gdnn::Batches batches(ctx, set.count, 500);
    std::vector<float> logits;
    int64_t correct = 0;
    run_epoch(ctx, batches, set, [&](const gdnn::Tensor &x, const gdnn::Tensor &labels) {
        const int64_t rows = x.shape()[0];
        logits.resize(rows * classes);
        auto y = gdnn::Tensor::wrap(ctx, logits.data(), {rows, classes});
        net.predict(x, y);
        for (int64_t i = 0; i < rows; i++) {
            const auto row = logits.begin() + i * classes;
            correct += std::max_element(row, row + classes) - row == labels.data<uint8_t>()[i];
        }
    });
    return 100.0 * correct / set.count;
}

} // namespace

int main(int argc, char **argv) try {
    const std::string folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
    const gdnn::Context ctx(1);
    const auto model = build_model(ctx);
    gdnn::Net net(ctx, model);
    auto loss = ctx.make<gdnn::Loss>(gdnn_cross_entropy);
    auto adam = ctx.make<gdnn::Optimizer>(gdnn_adam, model.get(), 1e-3);

    const Examples train(ctx, folder + "/train"), test(ctx, folder + "/t10k");
    gdnn::Batches batches(ctx, train.count, 128);
    for (double rate : {1e-3, 2e-4}) {
        adam.set(GDNN_LEARNING_RATE, rate);
        run_epoch(ctx, batches, train, [&](auto &x, auto &labels) { net.train_step(loss, adam, x, labels); });
    }
    const double accuracy = percent_correct(ctx, net, test);
    std::cout << "test accuracy: " << accuracy << "%\n";
    return accuracy > 80 ? 0 : 1;
} catch (const gdnn::Error &error) {
    std::cerr << "fashion: " << error.what() << '\n';
    return 1;
}
