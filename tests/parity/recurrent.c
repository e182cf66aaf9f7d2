#include "parity/parity.h"

enum { RNN, LSTM, GRU, CELL_MASK, RELU = 4, DEEP = 8 };

static gdnn_layer *tagger(gdnn_context *context, int variant) {
    const bool deep = variant & DEEP, relu = variant & RELU;
    const gdnn_recurrent_options options = {sizeof options, 1 + deep, deep, deep, relu, relu};
    const int cell = variant & CELL_MASK;
    const char *inputs = deep ? "x, lengths" : "x";
    gdnn_layer *graph = gdnn_graph(context, inputs, "cell");
    gdnn_connect(graph, "cell",
                 (cell == RNN    ? gdnn_rnn
                  : cell == LSTM ? gdnn_lstm
                                 : gdnn_gru)(context, 3, 4, &options),
                 inputs);
    return graph;
}

static gdnn_layer *classifier(gdnn_context *context, int variant) {
    const gdnn_recurrent_options options = {sizeof options, .takes_lengths = 1};
    gdnn_layer *graph = gdnn_graph(context, "x, lengths", "head");
    gdnn_connect(graph, "cell", gdnn_lstm(context, 3, 4, &options), "x, lengths");
    gdnn_connect(graph, "last", gdnn_last_step(context), "cell, lengths");
    gdnn_connect(graph, "head", gdnn_dense(context, 4, 3, NULL), "last");
    return graph;
}

static const parity_row rows[] = {
    {"rnn", tagger, .variant = RNN},
    {"rnn_relu", tagger, .variant = RNN | RELU},
    {"lstm", tagger, .variant = LSTM},
    {"gru", tagger, .variant = GRU},
    {"lstm_deep", tagger, .variant = LSTM | DEEP},
    {"gru_deep", tagger, .variant = GRU | DEEP},
    {"classifier", classifier, .loss = gdnn_cross_entropy},
};

PARITY_TESTS("recurrent", rows)
