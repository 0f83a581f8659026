/* The kernel as a pure function of a block of lanes.

   Asked about time 0, tefunc draws no noise, gives the analysers' values without delay, and takes each disturbed
   quantity from wlk_.szero. The starting temperatures of its Newton iterations are all that it remembers. */

#include "temexd_mod.c"

enum { STATES = 50, TEMPERATURES = 4, DISTURBED = 20, RATES = 38, READINGS = 41 };

/* The rows of a block. Row r of lane l is block[lanes * r + l]. */
enum {
    STATE_ROW = 0,
    TEMPERATURE_ROW = STATE_ROW + STATES, /* read, and written back */
    DISTURBED_ROW = TEMPERATURE_ROW + TEMPERATURES,
    LIVE_ROW = DISTURBED_ROW + DISTURBED,
    RATE_ROW = LIVE_ROW + 1, /* outputs from here on */
    READING_ROW = RATE_ROW + RATES,
    TRIP_ROW = READING_ROW + READINGS
};

enum { RATES_AND_READINGS = 0 }; /* tefunc's call flag */
enum { TRIP_CODE = 28 };         /* the kernel keeps it after its 28 disturbance flags */

static struct stModelData initial_model;

/* Call once, before tegva_evaluate. Without flags the kernel skips its additional outputs. */
void tegva_initialise(void) {
    double time = 0.0, states[STATES], rates[STATES];
    teinit(&initial_model, &NX, &time, states, rates, NULL, NULL);
}

static void read_rows(double *values, const double *lane, int lanes, int first_row, int count) {
    for (int i = 0; i < count; i++) values[i] = lane[lanes * (first_row + i)];
}

static void write_rows(double *lane, int lanes, int first_row, const double *values, int count) {
    for (int i = 0; i < count; i++) lane[lanes * (first_row + i)] = values[i];
}

static void evaluate_lane(struct stModelData *model, double *lane, int lanes) {
    struct Process *process = &model->teproc_;
    double *temperatures[TEMPERATURES] = {&process->tcr, &process->tcs, &process->tcc, &process->tcv};
    double time = 0.0, states[STATES], rates[STATES];

    read_rows(states, lane, lanes, STATE_ROW, STATES);
    for (int i = 0; i < TEMPERATURES; i++) read_rows(temperatures[i], lane, lanes, TEMPERATURE_ROW + i, 1);
    read_rows(model->wlk_.szero, lane, lanes, DISTURBED_ROW, DISTURBED);

    model->tlastcomp = -1.0; /* or it would take the time for that of the last call, and skip the model */
    tefunc(model, &NX, &time, states, rates, RATES_AND_READINGS);

    for (int i = 0; i < TEMPERATURES; i++) write_rows(lane, lanes, TEMPERATURE_ROW + i, temperatures[i], 1);
    write_rows(lane, lanes, RATE_ROW, rates, RATES);
    write_rows(lane, lanes, READING_ROW, model->pv_.xmeas, READINGS);
    write_rows(lane, lanes, TRIP_ROW, &model->dvec_.idv[TRIP_CODE], 1);
}

/* A lane that is not live is left as it is. */
static void evaluate_block(double *block, int lanes) {
    struct stModelData model = initial_model; /* a copy, so that threads can call this at once */
    for (int lane = 0; lane < lanes; lane++) {
        if (block[lanes * LIVE_ROW + lane] == 1.0) evaluate_lane(&model, block + lane, lanes);
    }
}

void tegva_evaluate(double *block) { evaluate_block(block, 8); }
void tegva_evaluate_four(double *block) { evaluate_block(block, 4); }
