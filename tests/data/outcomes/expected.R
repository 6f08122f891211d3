# Makes up a cohort, and records R's results on it. Run in this folder: Rscript expected.R
# The stored files are from R 4.2.2, survival 3.5-3 and sandwich 3.0-2.
library(survival)
set.seed(1)
n <- 120
shares <- cbind(a = rgamma(n, 8), b = rgamma(n, 2), patchy = rgamma(n, 1) * rbinom(n, 1, 0.7))
d <- data.frame(round(shares / rowSums(shares), 8), age = round(rnorm(n, 60, 10)), site = sample(c("x", "y", "z"), n, TRUE))
d$group <- rep(c("control", "treated"), n / 2)
d$subject <- rep(seq_len(n / 2), each = 2)
d$size <- rep(c("few", "many"), c(20, n - 20))
d$time <- ceiling(10 * rexp(n, exp(2 * d$b)))
d$event <- rbinom(n, 1, 0.7)
d$trait <- round(3 * d$b + d$age / 20 + rnorm(n), 4)
d$fanning <- round(rnorm(n, 0, d$b), 4)
write.csv(d, "cohort.csv", row.names = FALSE)

rows <- NULL
add <- function(analysis, type, p, effect = NA, interval = c(NA, NA)) {
  rows <<- rbind(rows, data.frame(analysis, type, p_value = p, effect, lower = interval[1], upper = interval[2]))
}
for (type in colnames(shares)) {
  d$f <- d[[type]]
  d$z <- c(scale(d$f))
  d$high <- d$f > median(d$f)
  d$angle <- asin(sqrt(d$f))
  fit <- summary(coxph(Surv(time, event) ~ z + age + site, d))
  add("cox", type, fit$coefficients[1, 5], fit$conf.int[1, 1], fit$conf.int[1, 3:4])
  fit <- summary(coxph(Surv(time, event) ~ high, d))
  add("high", type, survdiff(Surv(time, event) ~ high, d)$pvalue, fit$conf.int[1, 1], fit$conf.int[1, 3:4])
  fit <- lm(trait ~ z + age + site, d)
  add("trait", type, coef(summary(fit))[2, 4], coef(fit)[2], confint(fit)[2, ])
  add("adjusted", type, coef(summary(lm(angle ~ group + age + site, d)))[2, 4])
  add("adjusted pairs", type, coef(summary(lm(angle ~ group + age + site + factor(subject), d)))[2, 4])
  for (part in split(d, d$size)) {
    sides <- split(part$f, part$group)
    add(paste("groups", part$size[1]), type, suppressWarnings(wilcox.test(sides[[1]], sides[[2]]))$p.value)
    add(paste("pairs", part$size[1]), type, suppressWarnings(wilcox.test(sides[[1]], sides[[2]], paired = TRUE))$p.value)
  }
}
fit <- lm(fanning ~ b, d)
add("fanning", "b", 2 * pt(-abs(coef(fit)[2]) / sqrt(sandwich::vcovHC(fit, "HC3")[2, 2]), n - 2))
add("sites", "all", survdiff(Surv(time, event) ~ site, d)$pvalue)
write.csv(rows, "expected.csv", row.names = FALSE)
