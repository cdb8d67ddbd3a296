"""The statistical constants of the method, each with its reason. One set serves every task.

Caps on size and time, and the settings of optimisers, are not here: each stands with its own code.
"""

# How much evidence is enough

SURE = 3.0
"""Standard errors. A fit asks many questions of a log, so a 95% interval would often mislead."""
SURE_IF_RANDOMISED = 2.33
"""A chance of 1%. In a trial, no error in a model of practice needs allowing for."""
PLAIN = 6.0
"""A t statistic on the first rows that makes testing the rest needless."""
MEAN_BY_LUCK = 0.01
"""The chance with which luck may pass for the mean effect of some action."""
SHARE_FOR_MEANS = 0.7
"""Of a test's chance of a false claim. The rest is spent on differences between people."""
NULL_MEAN, NULL_SPREAD = 0.5, 1.4
"""Of the t statistic for such differences where there are none. It is not centred on 0, because
each member trains on the rows that judge the others."""
SOON = 0.7
"""A factor on the discount in tests of effect, since far later rewards are mostly noise."""
LEAST_CLUSTERS = 5
"""With fewer episodes or clusters, their spread says too little, and rows stand in for them."""
RATE_BOUND = 1.645
"""Standard errors, for a one-sided 95% bound on a harm's rate, or on a forecast's coverage."""
GRACE = 1.1
"""A rate is held to its limit give or take a tenth, since no log can pin it down exactly."""

# Usual practice

PLAUSIBLE = 0.01
"""An action must be this likely, as a share of the usual one, or nothing shows what it does."""
CANDIDATE_REACH = 2.0
"""Standard deviations of usual practice that continuous candidates span: most of what was tried."""
PLANNER_REACH, LEAST_SPREAD = 3.0, 0.02
"""The planner stays within so many of them, each at least this share of the log's own. A fixed rule
would otherwise leave it no room."""
BLUR = 0.25
"""The log's standard deviations by which practice is smoothed, or a thin spike would be the
mode."""
SNAP = 0.1
"""Within so many, an action moves to a value that the log often has, such as no dose at all."""
N_PRECEDENTS, MODE_WIDTH = 64, 0.5
"""Without a network, usual practice is the densest cluster among so many nearest cases. Actions
within so many standard deviations form a cluster."""
LEAST_LOTTERY = 100
"""Rows. Fewer could not show that practice follows anything, so they never count as a lottery."""
LOTTERY_CHANCE, NEGLIGIBLE = 0.001, 0.005
"""A lottery is ruled out by a dependence with so small a chance, if it explains this share of the
action's entropy. A large trial always shows some slight imbalance."""
LOOP_UNEXPLAINED = 0.15
"""A log is a feedback loop's if a linear rule leaves less than this share of its variance."""
FIXED = 0.02
"""With less variation of its own, an action follows a fixed rule, and no effect can be learned."""

# What counts as alike

BEARS = 0.2
"""Cases must be near the present in a feature that moves 4% of some prediction's variance."""
NEAR_SPREADS, NEAR_SLACK, FURTHEST = 2.0, 0.5, 2.0
"""Their mean may be off by so many of their own standard deviations, plus so many of the log's,
which equal cases need. Scattered cases still may not be off by more than the last."""
LABEL_SHARE = 0.5
"""Of the cases' weight must have the present's label, so that the cases mostly agree with it."""
FAMILIAR_MARGIN = 0.2
"""A reading may pass the logged range by this share of the way from the mean, as fresh ones do."""
OFTEN_UNKNOWN = 0.02
"""With fewer missing actions, leaving the steps after them unsupported costs little."""
FEATURE_SPREAD, MOST_SPREAD, ACTION_SPREAD = 0.35, 0.7, 0.2
"""In a cohort belief: of one feature, of all, and of a continuous action. The advantage has 1, so
that it counts most."""
LEAST_COHORT, LEAST_COHORTS = 8, 128
"""A small log gets smaller cohorts, or they could not be alike; but each must average some rows."""
COHORT_NEIGHBORS = 4
"""With more, a hull reaches for cohorts of quite another advantage."""
WINDOW_GAIN, IMITATION_GAIN = 0.2, 0.02
"""The R² that a longer window must add to some prediction, or to the action in imitation. Needless
history parts cases that are really alike."""
RELEVANT_LOSS = 0.005
"""The R² that shuffling a feature must cost, or useless ones would fill a dynamics belief."""

# Values and their errors

TRUST_MARGIN = 2.0
"""Standard errors taken off the trust in cohorts' own outcomes, so that noise earns none."""
MANY_ACTIONS = 5
"""Of so many, the best looks better than it is, so their mean effects are shrunk."""
REGRET_SHARE = 0.5
"""Of a later action's regret is given back. All of it would pass on every error of the network."""
SHARED_ERROR = 0.6
"""Of one rollout's error counts as the world model's, which more rows do not lessen."""
COST_PER_NOISE, MOST_PENALTY = 50.0, 5.0
"""A residual costs more where blends predict worse, up to so many of the returns' deviations."""
LASSO, LIGHT_LASSO = 0.6, 0.3
"""Over √rows, so that idle inputs drop out. Practice and outcomes get the second share of it, since
many features bear on them a little."""

# Choosing a belief

ROWS_IF_PREDICTABLE, ROWS_OTHERWISE = 1.12, 0.95
"""Single rows win if their error is at most this share of the cohorts'. Noise gives about 1.2."""
NOISY_OUTCOME = 0.25
"""With this share of a single decision's outcome unexplained, single rows are not even tried."""
NOISY_STEP = 1 / 3
"""With less of a typical change unexplained, a world model's errors are faults, and not luck."""
HARM_MISS = 1.5
"""A world model that misses the logged amount of a harm by this factor cannot judge it."""

# The world model

EDGE_TAIL, EDGE_COST = 0.005, 9.0
"""An edge has this share of the log beyond it. A standard deviation past it costs so many of the
rewards', since the model knows of no harm out there."""
NEAR_EDGE, AT_EDGE = 0.05, 0.01
"""The shares of the log that show whether rewards rise all the way to it, which lifts that cost."""
STEADY, MATERIAL = 0.8, 0.25
"""A clock or a setpoint changes alike in this share of the steps. Actions count as moving it only
if they explain that share of its changes."""
REMEMBERED = 0.03
"""An error must grow by this share without the past, or the past is only noise to learn."""
NETWORK_GAIN = 0.01
"""A network must remove this share of a regression's error, or the regression stands alone."""
